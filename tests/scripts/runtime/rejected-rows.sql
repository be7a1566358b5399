-- Bad records and failing rows reach system.rejected, and leave state as it was. Its reader's own failures do not loop.
CREATE TABLE events (k STRING, v INT)
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'events', 'format' = 'json');
CREATE TABLE out USING memory;
CREATE TABLE bad USING memory;
CREATE TABLE failing USING memory;
INSERT INTO out SELECT k, count(*) AS n, sum(12 div v) AS s FROM events GROUP BY k;
INSERT INTO bad SELECT source, position, error LIKE '%DIVIDE_BY_ZERO%' AS division, raw FROM system.rejected;
INSERT INTO failing SELECT CAST(raw AS INT) AS n FROM system.rejected WHERE raw LIKE '%oops';
