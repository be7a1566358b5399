-- A stream's rows leave a changing join when their key is idle. The table's rows stay.
SET state.ttl = '1 hour';
CREATE TABLE t (id INT PRIMARY KEY, a INT) USING memory;
CREATE TABLE s (id INT, x INT) USING memory;
CREATE TABLE totals USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'id');
CREATE TABLE seen USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'id');
INSERT INTO totals SELECT t.id, sum(x) AS total FROM t LEFT JOIN s ON s.id = t.id GROUP BY t.id;
INSERT INTO seen SELECT id, a IN (SELECT x FROM s WHERE s.id = t.id) AS found FROM t;
