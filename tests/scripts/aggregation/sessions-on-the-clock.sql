-- A session on the clock ends when its key has been silent for the gap.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT k, count(*) AS n FROM events GROUP BY k, session_window(current_timestamp(), '10 seconds');
