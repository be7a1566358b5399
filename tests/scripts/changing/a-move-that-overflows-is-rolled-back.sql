-- An order that cannot enter its new group stays in the old one, where its later changes find it.
CREATE TABLE orders (id INT PRIMARY KEY, customer INT, amount BIGINT) USING memory;
CREATE TABLE out USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'customer');
INSERT INTO out SELECT customer, sum(amount) AS total, count(*) AS n FROM orders GROUP BY customer;
