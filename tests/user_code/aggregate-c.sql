CREATE TABLE rates (factor DOUBLE, ts TIMESTAMP) USING memory;
CREATE TABLE total USING memory;
CREATE TABLE sliding USING memory OPTIONS ('outputMode' = 'append');
CREATE FUNCTION product(factor DOUBLE) RETURNS DOUBLE LANGUAGE C HANDLER 'plugin.so:product';

INSERT INTO total SELECT product(factor) AS p FROM rates;
INSERT INTO sliding SELECT product(factor) AS p FROM rates WATERMARK ts DELAY OF INTERVAL 0 SECONDS
                    GROUP BY window(ts, '2 minutes', '1 minute');
