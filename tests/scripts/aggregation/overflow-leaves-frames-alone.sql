-- A row whose frame overflows takes no place among the others.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');

INSERT INTO out
SELECT row_number() OVER w AS n, lag(v) OVER w AS before, sum(v) OVER (w ROWS 1 PRECEDING) AS pair
FROM events WINDOW w AS (ORDER BY ts);
