-- A running total for each customer, and a ranking by revenue. The input is a file, so these run once and end.
CREATE TABLE orders (id BIGINT, customer STRING, placed DATE, amount DECIMAL(10,2))
USING csv OPTIONS ('path' = '${ORDERS:-examples/orders.csv}', 'header' = 'true');

CREATE TABLE running_totals USING console;
CREATE TABLE ranking USING console;

INSERT INTO running_totals
SELECT customer, placed, amount, sum(amount) OVER (PARTITION BY customer ORDER BY placed, id) AS running_total
FROM orders
ORDER BY customer, placed, id;

INSERT INTO ranking
SELECT rank() OVER (ORDER BY sum(amount) DESC) AS rank, customer, sum(amount) AS revenue
FROM orders
GROUP BY customer
ORDER BY rank, customer;
