-- Under a watermark, OVER drops late rows and rejects rows with no time. Rows that tie share a RANGE frame.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
CREATE TABLE late USING memory;
INSERT INTO late SELECT event_time FROM system.late;

INSERT INTO out
SELECT v, sum(v) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL 20 SECONDS PRECEDING) AS recent
FROM events WATERMARK ts DELAY OF INTERVAL 10 SECONDS;
