-- The sensors of a fixed list that have been silent for a minute.
CREATE TABLE readings (sensor STRING, ts TIMESTAMP) USING memory;
CREATE TABLE silent USING console OPTIONS ('outputMode' = 'upsert', 'key' = 'sensor');
INSERT INTO silent SELECT sensor FROM VALUES ('a'), ('b') AS sensors(sensor)
ANTI JOIN recent(TABLE(readings WATERMARK ts DELAY OF INTERVAL 0 SECONDS), INTERVAL 1 MINUTE) USING (sensor);
