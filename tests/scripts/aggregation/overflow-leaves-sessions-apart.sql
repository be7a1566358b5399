-- A row that would join two sessions, but overflows their sum, joins nothing.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT session_window.start, sum(v) AS total, collect_list(v) AS seen FROM events WATERMARK ts DELAY OF INTERVAL 60 SECONDS
GROUP BY k, session_window(ts, '10 seconds');
