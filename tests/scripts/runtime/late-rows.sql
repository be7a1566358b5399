-- system.late is a stream like any other.
CREATE TABLE events (k STRING, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
CREATE TABLE late USING memory;
INSERT INTO out
SELECT window.start, count(*) AS n FROM events WATERMARK ts DELAY OF INTERVAL 0 SECONDS GROUP BY window(ts, '1 minute');
INSERT INTO late SELECT * FROM system.late;
