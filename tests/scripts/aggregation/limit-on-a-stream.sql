-- LIMIT counts across restarts.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT v FROM events LIMIT 2 OFFSET 1;
