-- Impressions that got no click within an hour. Each is reported when both streams have passed the end of its hour.
CREATE TABLE impressions (id BIGINT, ad STRING, shown TIMESTAMP)
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'impressions', 'format' = 'json');

CREATE TABLE clicks (impression BIGINT, clicked TIMESTAMP)
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'clicks', 'format' = 'json');

CREATE TABLE unclicked
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'topic' = 'unclicked', 'format' = 'json',
                     'key' = 'ad', 'outputMode' = 'append');

INSERT INTO unclicked
SELECT i.id, i.ad, i.shown
FROM impressions WATERMARK shown DELAY OF INTERVAL 1 MINUTE i
LEFT JOIN clicks WATERMARK clicked DELAY OF INTERVAL 1 MINUTE c
  ON c.impression = i.id AND c.clicked BETWEEN i.shown AND i.shown + INTERVAL 1 HOUR
WHERE c.impression IS NULL;
