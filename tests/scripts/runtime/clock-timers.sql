-- Processing-time timers fire when nothing arrives.
CREATE TABLE events (k STRING) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
INSERT INTO out SELECT k, window.start, count(*) AS n FROM events GROUP BY k, window(current_timestamp(), '10 seconds');
