-- An order that cannot move stays with its customer. A customer's update that fails on one order changes none.
CREATE TABLE orders (id INT PRIMARY KEY, customer INT, amount BIGINT) USING memory;
CREATE TABLE customers (id INT PRIMARY KEY, country STRING, rate INT) USING memory;
CREATE TABLE out USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'id');
INSERT INTO out SELECT o.id, 100 DIV (o.amount - c.rate) AS q FROM orders o JOIN customers c ON o.customer = c.id;
