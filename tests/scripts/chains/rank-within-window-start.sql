-- The top card of each minute, ranked when the minute closes.
CREATE TABLE payments (card STRING, amount INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');
CREATE TEMPORARY VIEW minutes AS
SELECT card, window.start AS minute, sum(amount) AS total
FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS GROUP BY card, window(ts, '1 minute');
INSERT INTO out
SELECT card, minute FROM (SELECT *, rank() OVER (PARTITION BY minute ORDER BY total DESC) AS place FROM minutes)
WHERE place = 1;
