-- Each payment waits for the total of its minute.
CREATE TABLE payments (card STRING, amount INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
CREATE TEMPORARY VIEW minutes AS
SELECT card, window.start AS minute, sum(amount) AS total
FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS GROUP BY card, window(ts, '1 minute');
INSERT INTO out
SELECT amount, total
FROM payments WATERMARK ts DELAY OF INTERVAL 0 SECONDS p
LEFT JOIN minutes m ON p.card = m.card AND p.ts >= m.minute AND p.ts < m.minute + INTERVAL 1 MINUTE;
