-- No count shows that has only one of the two lists.
CREATE TABLE t (id INT PRIMARY KEY, a INT) USING memory;
SELECT * FROM changes(TABLE(
  SELECT a, count(*) AS n FROM (SELECT a FROM t UNION ALL VALUES (1), (1) UNION ALL VALUES (1)) GROUP BY a));
