-- A row that is late for only some of its windows counts in the others, and is reported once.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
CREATE TABLE late USING memory;
INSERT INTO late SELECT event_time FROM system.late;

INSERT INTO out
SELECT window.start, count(*) AS n FROM events WATERMARK ts DELAY OF INTERVAL 0 SECONDS
GROUP BY window(ts, '30 seconds', '10 seconds');
