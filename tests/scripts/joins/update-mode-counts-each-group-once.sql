-- A join in update mode, written with a comma. A shipment with two matches updates its group once.
CREATE TABLE orders (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE shipments (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');
INSERT INTO out
SELECT o.id, count(*) AS pairs FROM orders o, shipments s WHERE o.id = s.id AND o.v > 0 GROUP BY o.id;
