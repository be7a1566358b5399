-- The start of a window closes the next aggregate when that window ends.
CREATE TABLE payments (card STRING, amount INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
CREATE TEMPORARY VIEW minutes AS
SELECT card, window.start AS minute, sum(amount) AS total
FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS GROUP BY card, window(ts, '1 minute');
INSERT INTO out SELECT minute, max(total) AS top, count(*) AS cards FROM minutes GROUP BY minute;
