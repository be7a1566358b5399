-- Each row would be in 86,400,000 windows.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');

INSERT INTO out
SELECT window, count(*) AS n FROM events GROUP BY window(ts, '1 day', '1 millisecond');
