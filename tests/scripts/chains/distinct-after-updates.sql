-- DISTINCT ON a key with no time takes that key's first update: one alert for each card, at once.
CREATE TABLE payments (card STRING, amount INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');
INSERT INTO out
SELECT DISTINCT ON (card) card, total
FROM (SELECT card, sum(amount) AS total FROM payments GROUP BY card HAVING total > 5);
