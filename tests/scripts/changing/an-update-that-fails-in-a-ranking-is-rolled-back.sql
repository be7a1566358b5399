-- The failure comes three operators after the table, and the customer stays in the country that it had.
CREATE TABLE orders (id INT PRIMARY KEY, customer INT, amount BIGINT) USING memory;
CREATE TABLE customers (id INT PRIMARY KEY, country STRING, rate INT) USING memory;
CREATE TABLE out USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'place');
INSERT INTO out
SELECT place, country, CAST(total AS TINYINT) AS total FROM (
  SELECT row_number() OVER (ORDER BY sum(amount) DESC, country) AS place, country, sum(amount) AS total
  FROM orders o JOIN customers c ON o.customer = c.id GROUP BY country QUALIFY place <= 2);
