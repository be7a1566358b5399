-- WITHIN WATERMARK, a key whose row has no time lasts as long as the newest row's.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT DISTINCT ON (k) WITHIN WATERMARK k FROM events WATERMARK ts DELAY OF INTERVAL 10 SECONDS;
