-- A shipment that raises an error on its second pair has not matched the first order, and is not stored.
CREATE TABLE orders (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE shipments (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
INSERT INTO out
SELECT o.v AS ordered, s.v AS shipped
FROM orders WATERMARK ts DELAY OF INTERVAL 0 SECONDS o
LEFT JOIN shipments WATERMARK ts DELAY OF INTERVAL 0 SECONDS s
  ON o.id = s.id AND s.ts BETWEEN o.ts AND o.ts + INTERVAL 1 MINUTE AND 100 div (s.v - o.v) > 0;
