-- The outer `window` is the new key, though its input has a column of that name. The watermark replaces `ts`.
CREATE TABLE clicks (ts BIGINT) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
WITH fine AS (
  SELECT window, count(*) AS n
  FROM clicks WATERMARK timestamp_seconds(ts) AS ts DELAY OF INTERVAL 0 SECONDS
  GROUP BY window(ts, '10 seconds'))
SELECT unix_seconds(window.end) AS until, max(n) AS busiest FROM fine GROUP BY window(window, '1 minute');
