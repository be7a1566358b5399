-- An anti join emits an order when the watermark shows that it was not shipped in time.
CREATE TABLE orders (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE shipments (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');
INSERT INTO out
SELECT id FROM orders WATERMARK ts DELAY OF INTERVAL 0 SECONDS o
WHERE NOT EXISTS (
  SELECT 1 FROM shipments WATERMARK ts DELAY OF INTERVAL 0 SECONDS s
  WHERE s.id = o.id AND s.ts >= o.ts AND s.ts < o.ts + INTERVAL 1 MINUTE);
