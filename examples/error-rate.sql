-- The error rate of each service in each minute, on a topic that goes quiet at night.
-- Without this setting, the evening's last minute would stay open until the morning's first request.
SET watermark.advanceWhenIdle = '30 seconds';

CREATE TABLE requests (service STRING, status INT, ts TIMESTAMP)
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'requests', 'format' = 'json');

CREATE TABLE error_rates
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'topic' = 'error-rates', 'format' = 'json',
                     'key' = 'service', 'outputMode' = 'append');

INSERT INTO error_rates
SELECT service, window.start AS minute, count(*) AS requests, count_if(status >= 500) AS errors,
       count_if(status >= 500) / count(*) AS error_rate
FROM requests WATERMARK ts DELAY OF INTERVAL 5 SECONDS
GROUP BY service, window(ts, '1 minute');
