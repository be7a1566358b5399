CREATE TEMPORARY VIEW t AS SELECT * FROM VALUES
  (1, 'a', 10, TIMESTAMP '2024-01-01 00:00:10', array(1, 2), named_struct('f', 1, 'g', 'x')),
  (2, 'a', 20, TIMESTAMP '2024-01-01 00:00:50', array(3), named_struct('f', 2, 'g', 'y')),
  (3, 'b', NULL, TIMESTAMP '2024-01-01 00:01:10', array(), NULL),
  (4, NULL, 20, NULL, NULL, named_struct('f', 4, 'g', NULL)) AS v(id, k, x, ts, xs, s);
CREATE TEMPORARY VIEW u AS SELECT * FROM VALUES ('a', 1), ('a', 25), ('c', 3), (NULL, NULL) AS v(k, y);
CREATE TEMPORARY FUNCTION twice(n INT, plus INT DEFAULT 0) RETURNS INT RETURN n * 2 + plus;
CREATE TEMPORARY FUNCTION total(wanted STRING) RETURNS BIGINT RETURN SELECT sum(y) FROM u WHERE k = wanted;
CREATE TEMPORARY FUNCTION above(n INT) RETURNS TABLE (name STRING, size BIGINT) RETURN SELECT k, y FROM u WHERE y > n;
