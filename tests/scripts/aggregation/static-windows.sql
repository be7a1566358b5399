-- Time windows on a static table. The expectations are Spark 4.1.2's batch results.
CREATE TABLE t (id INT, k STRING, i INT, b BIGINT, d DOUBLE, f FLOAT, m DECIMAL(10,2), s STRING, ts TIMESTAMP, day
  DATE)
USING json OPTIONS ('path' = 't.json');

CREATE TABLE sliding USING memory;
INSERT INTO sliding
SELECT window.start, count(*) AS n FROM t GROUP BY window(ts, '50 seconds', '20 seconds', '5 seconds');

CREATE TABLE sessions USING memory;
INSERT INTO sessions
SELECT k, session_window.start, session_window.end, count(*) AS n, sort_array(collect_set(s)) AS seen FROM t GROUP BY
  k, session_window(ts, '20 seconds');

CREATE TABLE each_window USING memory;
INSERT INTO each_window
SELECT id, window(ts, '1 minute', '40 seconds').end AS until FROM t WHERE id < 5;
