-- Panes that fit may add up to a window that does not. Only that window is lost.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT window.start, sum(v) AS total FROM events WATERMARK ts DELAY OF INTERVAL 0 SECONDS
GROUP BY window(ts, '20 seconds', '10 seconds');
