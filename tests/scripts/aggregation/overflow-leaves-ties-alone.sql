-- A row whose frame overflows is taken out of the rows that tie with it.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');

INSERT INTO out
SELECT sum(v) OVER (ORDER BY ts RANGE INTERVAL 1 MINUTE PRECEDING) AS recent FROM events;
