-- Sliding windows on the clock close with no row and no watermark.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT unix_seconds(window.end) % 60 AS until, sum(v) AS total FROM events
GROUP BY window(current_timestamp(), '20 seconds', '10 seconds');
