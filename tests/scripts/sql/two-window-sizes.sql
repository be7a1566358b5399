-- Each size has its own groups, closed by the one watermark. A row with no time is in neither.
CREATE TABLE clicks (ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'append');

INSERT INTO out
SELECT minute(window(ts, '1 minute').end) AS short_end, minute(window(ts, '2 minutes').end) AS long_end, count(*) AS n
FROM clicks WATERMARK ts DELAY OF INTERVAL 0 SECONDS
GROUP BY GROUPING SETS (window(ts, '1 minute'), window(ts, '2 minutes'));
