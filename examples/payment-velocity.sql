-- Alerts when a card makes more than 5 payments in any 60 seconds, once for each incident, with its holder's details.
CREATE TABLE payments (card STRING, amount DECIMAL(10,2), ts TIMESTAMP)
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'payments', 'format' = 'json');

-- A compacted topic: the latest record for each card wins.
CREATE TABLE customers (card STRING, name STRING, phone STRING, PRIMARY KEY (card))
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'customers', 'format' = 'json');

CREATE TABLE alerts
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'topic' = 'alerts', 'format' = 'json', 'key' = 'card');

CREATE TEMPORARY VIEW velocity AS
SELECT card, ts, count(*) OVER last_minute AS payments, sum(amount) OVER last_minute AS total
FROM payments WATERMARK ts DELAY OF INTERVAL 10 SECONDS
WINDOW last_minute AS (PARTITION BY card ORDER BY ts RANGE BETWEEN INTERVAL 60 SECONDS PRECEDING AND CURRENT ROW);

-- An incident begins with the payment that takes the count past 5, and lasts while it stays there.
CREATE TEMPORARY VIEW incidents AS
SELECT * FROM (SELECT *, lag(payments, 1, 0) OVER (PARTITION BY card ORDER BY ts) AS before FROM velocity)
WHERE payments > 5 AND before <= 5;

INSERT INTO alerts
SELECT i.card, c.name, c.phone, i.payments, i.total, i.ts
FROM incidents i LEFT JOIN customers c ON i.card = c.card;
