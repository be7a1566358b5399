CREATE TABLE beats (device STRING)
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = '${BEATS:-beats}', 'format' = 'json',
                     'startingOffsets' = 'earliest');

CREATE TABLE alerts
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'topic' = '${ALERTS:-alerts}', 'format' = 'json',
                     'key' = 'device');

CREATE FUNCTION monitor(beats TABLE) RETURNS TABLE (device STRING, status STRING, beats BIGINT)
LANGUAGE PYTHON HANDLER 'monitor.Monitor';

INSERT INTO alerts SELECT * FROM monitor(TABLE(beats) PARTITION BY device);
