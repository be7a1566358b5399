-- The inner aggregate emits each window once, when it closes. The outer one emits updates.
CREATE TABLE payments (card STRING, amount INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');
CREATE TEMPORARY VIEW minutes AS
SELECT card, window.start AS minute, sum(amount) AS total
FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS GROUP BY card, window(ts, '1 minute');
INSERT INTO out SELECT card, count(*) AS minutes, max(total) AS busiest FROM minutes GROUP BY card;
