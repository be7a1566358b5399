-- The total is of the very rows that are shown, though they tie with others.
CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT) USING memory;
CREATE TABLE out USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'id');
INSERT INTO out SELECT id, b, sum(b) OVER () AS total FROM (SELECT * FROM t ORDER BY a LIMIT 1);
