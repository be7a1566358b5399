-- A difference of times, in seconds and under abs(), bounds a full join just as BETWEEN does.
CREATE TABLE orders (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE shipments (id INT, v INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');
INSERT INTO out
SELECT o.v AS ordered, s.v AS shipped
FROM orders WATERMARK ts DELAY OF INTERVAL 0 SECONDS o
FULL JOIN shipments WATERMARK ts DELAY OF INTERVAL 0 SECONDS s
  ON o.id = s.id AND abs(unix_seconds(o.ts) - unix_seconds(s.ts)) <= 10;
