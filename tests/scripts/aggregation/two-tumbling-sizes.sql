-- A group of two windows closes with the first of them to end.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT window(ts, '20 seconds').start AS short, window(ts, '30 seconds').start AS long, count(*) AS n
FROM events WATERMARK ts DELAY OF INTERVAL 0 SECONDS
GROUP BY window(ts, '20 seconds'), window(ts, '30 seconds');
