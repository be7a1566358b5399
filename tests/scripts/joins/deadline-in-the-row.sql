-- Each order brings its own time limit, and a null one can match nothing.
CREATE TABLE orders (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE shipments (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
INSERT INTO out
SELECT o.id, s.v
FROM (SELECT *, timestampadd(SECOND, v, ts) AS deadline FROM orders WATERMARK ts DELAY OF INTERVAL 0 SECONDS) o
LEFT JOIN shipments WATERMARK ts DELAY OF INTERVAL 0 SECONDS s ON o.id = s.id AND s.ts >= o.ts AND s.ts < o.deadline;
