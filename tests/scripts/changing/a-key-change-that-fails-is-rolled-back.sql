-- One event changes a primary key, and its new row fails, so the old key is not deleted.
CREATE TABLE t (id INT PRIMARY KEY, a INT)
USING kafka OPTIONS ('kafka.bootstrap.servers' = 'b', 'subscribe' = 't', 'format' = 'debezium-json');
CREATE TABLE out USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'id');
INSERT INTO out SELECT id, 100 DIV a AS q FROM t;
