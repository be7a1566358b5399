-- A row that overflows a sum is taken out of the lists and sets that it had entered.
CREATE TABLE events (k STRING, v BIGINT, ts TIMESTAMP) USING memory;
CREATE TABLE out USING memory OPTIONS ('outputMode' = 'update');

INSERT INTO out
SELECT k, sum(v) AS total, count(DISTINCT v) AS kinds, collect_list(v) AS seen FROM events GROUP BY k;
