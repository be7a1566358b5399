-- The top keys of each window come out when it closes, ties included.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT * FROM (
  SELECT window.start, k, rank() OVER (PARTITION BY window ORDER BY total DESC) AS place
  FROM (SELECT window, k, sum(v) AS total FROM events WATERMARK ts DELAY OF INTERVAL 0 SECONDS
        GROUP BY window(ts, '1 minute'), k))
WHERE place <= 2;
