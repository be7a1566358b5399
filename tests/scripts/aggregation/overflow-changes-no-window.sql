-- A row that overflows one of its sliding windows counts in none.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');

INSERT INTO out
SELECT window.start, sum(v) AS total, count(DISTINCT v) AS kinds FROM events GROUP BY window(ts, '20 seconds', '10 seconds');
