-- Aggregate functions on a static table. The expectations are Spark 4.1.2's batch results.
CREATE TABLE t (id INT, k STRING, i INT, b BIGINT, d DOUBLE, f FLOAT, m DECIMAL(10,2), s STRING, ts TIMESTAMP, day
  DATE)
USING json OPTIONS ('path' = 't.json');

CREATE TABLE types USING memory;
INSERT INTO types
SELECT typeof(sum(i)) AS c0,
  typeof(sum(f)) AS c1,
  typeof(sum(m)) AS c2,
  typeof(avg(m)) AS c3,
  typeof(avg(i)) AS c4,
  typeof(sum(ts - ts)) AS c5,
  typeof(avg(INTERVAL 1 DAY)) AS c6,
  typeof(sum(NULL)) AS c7,
  typeof(avg('1')) AS c8,
  typeof(median(m)) AS c9,
  typeof(percentile_approx(m, array(0.5))) AS c10,
  typeof(bit_and(i)) AS c11,
  typeof(min(NULL)) AS c12,
  typeof(median(INTERVAL 1 YEAR)) AS c13,
  typeof(sum(CAST(m AS DECIMAL(35,30)))) AS c14
FROM t;

CREATE TABLE totals USING memory;
INSERT INTO totals
SELECT k, count(i, s) AS c0,
  count(1) AS c1,
  count(NULL) AS c2,
  sum(b) AS c3,
  avg(b) AS c4,
  sum(f) AS c5,
  avg(f) AS c6,
  sum(m) AS c7,
  avg(m) AS c8,
  avg(CAST(m AS DECIMAL(30,10))) AS c9,
  sum(CAST(i AS STRING)) AS c10,
  bit_xor(i) AS c11,
  bit_or(b) AS c12,
  some(i > 5) AS c13,
  every(i > -3) AS c14,
  count_if(d > 0) AS c15
FROM t GROUP BY k;

CREATE TABLE intervals USING memory;
INSERT INTO intervals
SELECT k, CAST(sum(make_dt_interval(i, 1)) AS STRING) AS c0,
  CAST(avg(make_dt_interval(0, 0, i)) AS STRING) AS c1,
  CAST(avg(INTERVAL 1 MONTH * i) AS STRING) AS c2,
  CAST(median(make_dt_interval(i)) AS STRING) AS c3,
  CAST(median(INTERVAL 1 MONTH * i) AS STRING) AS c4
FROM t GROUP BY k;

CREATE TABLE lenient USING memory;
INSERT INTO lenient
SELECT k, try_sum(9223372036854775807L + 0 * i) AS c0,
  try_sum(i) AS c1,
  try_sum(CAST('9e37' AS DECIMAL(38,0))) AS c2,
  try_avg(CAST('9e37' AS DECIMAL(38,0))) AS c3,
  try_avg(m) AS c4
FROM t GROUP BY k;

CREATE TABLE distinct_values USING memory;
INSERT INTO distinct_values
SELECT k, count(DISTINCT i) AS c0,
  count(DISTINCT i, s) AS c1,
  sum(DISTINCT i) AS c2,
  avg(DISTINCT i) AS c3,
  stddev(DISTINCT i) AS c4,
  max(DISTINCT s) AS c5,
  sort_array(collect_list(DISTINCT s)) AS c6,
  percentile(DISTINCT i, 0.3) AS c7,
  count(DISTINCT s) FILTER (WHERE i > 0) AS c8,
  bit_xor(DISTINCT i) AS c9,
  approx_count_distinct(s) AS c10
FROM t GROUP BY k;

CREATE TABLE statistics USING memory;
INSERT INTO statistics
SELECT k, stddev(d) AS c0,
  stddev_pop(m) AS c1,
  variance(i) AS c2,
  var_pop(b) AS c3,
  skewness(d) AS c4,
  kurtosis(d) AS c5,
  corr(i, d) AS c6,
  covar_samp(i, d) AS c7,
  covar_pop(m, d) AS c8
FROM t GROUP BY k;

CREATE TABLE one_row USING memory;
INSERT INTO one_row
SELECT stddev(d) AS c0,
  var_pop(id) AS c1,
  skewness(id) AS c2,
  kurtosis(id) AS c3,
  corr(id, id) AS c4,
  covar_samp(id, id) AS c5,
  covar_pop(id, id) AS c6
FROM t WHERE id = 1;

CREATE TABLE no_rows USING memory;
INSERT INTO no_rows
SELECT count(*) AS c0,
  count(DISTINCT i) AS c1,
  sum(i) AS c2,
  avg(m) AS c3,
  min(s) AS c4,
  collect_list(i) AS c5,
  collect_set(i) AS c6,
  approx_count_distinct(i) AS c7,
  percentile(i, 0.5) AS c8,
  percentile_approx(i, array(0.5)) AS c9,
  bool_and(i > 0) AS c10,
  count_if(i > 0) AS c11,
  first(s) AS c12,
  listagg(s) AS c13,
  mode(i) AS c14
FROM t WHERE id < 0;

CREATE TABLE percentiles USING memory;
INSERT INTO percentiles
SELECT k, percentile(d, array(0, 0.1, 0.5, 0.99, 1)) AS c0,
  percentile(m, 0.25) AS c1,
  percentile(i, 0.5, abs(i)) AS c2,
  median(f) AS c3,
  percentile_approx(i, array(0, 0.1, 0.5, 0.51, 0.99, 1)) AS c4,
  approx_percentile(m, 0.5) AS c5,
  percentile_approx(ts, 0.5) AS c6,
  percentile_approx(day, 0.7, 1000) AS c7,
  percentile_approx(f, 0.3) AS c8
FROM t GROUP BY k;

CREATE TABLE choices USING memory;
INSERT INTO choices
SELECT k, min(struct(i, s)) AS c0,
  max(array(i, id)) AS c1,
  min(i > 0) AS c2,
  max(day) AS c3,
  max_by(s, b) AS c4,
  min_by(id, b) AS c5,
  max_by(id, i) AS c6,
  min_by(id, i) AS c7,
  first(i) AS c8,
  last(i) AS c9,
  any_value(d, true) AS c10,
  collect_list(i) AS c11,
  listagg(s, '-') AS c12,
  sort_array(collect_set(d)) AS c13,
  mode(i, true) AS c14
FROM t GROUP BY k;

CREATE TABLE few_hashes USING memory;
INSERT INTO few_hashes
SELECT approx_count_distinct(x) a, approx_count_distinct(CAST(x AS STRING)) b, approx_count_distinct(x * 0.5, 0.01) c,
  approx_count_distinct(x / 2, 0.3) d FROM (SELECT explode(sequence(1, 300)) AS x);

CREATE TABLE many_hashes USING memory;
INSERT INTO many_hashes
SELECT approx_count_distinct(x) a, approx_count_distinct(CAST(x AS STRING)) b, approx_count_distinct(x * 0.5, 0.01) c,
  approx_count_distinct(x / 2, 0.3) d FROM (SELECT explode(sequence(1, 3000)) AS x);

CREATE TABLE infinity USING memory;
INSERT INTO infinity
SELECT variance(x) a, var_pop(x) b FROM VALUES (CAST('inf' AS DOUBLE)) v(x);

CREATE TABLE negative_zero USING memory;
INSERT INTO negative_zero
SELECT sum(x) s, avg(x) a FROM VALUES (-0.0D) v(x);

CREATE TABLE no_percentages USING memory;
INSERT INTO no_percentages
SELECT percentile(i, array()) a FROM t;

CREATE TABLE constant USING memory;
INSERT INTO constant
SELECT skewness(1) c, kurtosis(1) d FROM t;
