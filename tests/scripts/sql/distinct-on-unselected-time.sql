-- The event time counts although it is not selected.
CREATE TABLE orders (id INT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out SELECT DISTINCT ON (id) WITHIN WATERMARK id FROM orders o WATERMARK o.ts DELAY OF INTERVAL 10 SECONDS;
