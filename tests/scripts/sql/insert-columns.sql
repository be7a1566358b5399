-- Columns are matched in order, by a list or by name, and stored as the table's types.
CREATE TABLE orders (id BIGINT, total DOUBLE) USING memory;
CREATE TABLE in_order (code STRING, whole INT) USING memory;
CREATE TABLE listed (note STRING, id INT NOT NULL) USING memory;
CREATE TABLE named (total DECIMAL(5,1), note STRING, id BIGINT) USING memory;

INSERT INTO in_order SELECT * FROM orders;
INSERT INTO listed (id) SELECT id FROM orders;
INSERT INTO named BY NAME SELECT id, total FROM orders;
