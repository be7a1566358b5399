-- Closed windows ordered by their start are not late, although the watermark has passed that start.
CREATE TABLE payments (card STRING, amount INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
CREATE TEMPORARY VIEW minutes AS
SELECT card, window.start AS minute, sum(amount) AS total
FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS GROUP BY card, window(ts, '1 minute');
INSERT INTO out
SELECT minute, total - lag(total) OVER (PARTITION BY card ORDER BY minute) AS change,
  sum(total) OVER (PARTITION BY card ORDER BY minute RANGE INTERVAL 1 MINUTE PRECEDING) AS recent
FROM minutes;
