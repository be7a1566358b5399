-- Each record ranks the whole table anew.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'complete');

INSERT INTO out
SELECT k, dense_rank() OVER (ORDER BY sum(v) DESC) AS place, sum(sum(v)) OVER () AS total
FROM events GROUP BY k ORDER BY place, k LIMIT 2;
