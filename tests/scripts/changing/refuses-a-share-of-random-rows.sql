-- The rows and their total would each draw their own values.
CREATE TABLE t (id INT PRIMARY KEY) USING memory;
SELECT id, sum(r) OVER () FROM (SELECT id, rand() AS r FROM t);
