"""A near miss in a rule is refused with the right spelling."""

import pytest

TABLE = "CREATE TABLE t (k STRING, ts TIMESTAMP) USING memory;"
PATTERN = "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts MEASURES A.k AS k PATTERN (A) DEFINE A AS k = 'a'"
SPELLINGS = {
    "SELECT DISTINCT ON (k) WITHIN 30 MINUTES k FROM t": "such as INTERVAL 30 MINUTES",
    "SELECT DISTINCT ON (k) WITHIN '30 minutes' k FROM t": "such as INTERVAL 30 MINUTES",
    "SELECT * FROM recent(TABLE t, INTERVAL 1 HOUR)": "TABLE(name)",
    "SELECT * FROM changes(TABLE t PARTITION BY k)": "TABLE(name)",
    f"{PATTERN} WITHIN INTERVAL 1 HOUR)": "between PATTERN",
    "SELECT window_start FROM t GROUP BY window(ts, '1 minute')": "window.start",
    "SELECT ROWTIME FROM t": "_metadata.timestamp",
}


@pytest.mark.parametrize("query", SPELLINGS)
def test_the_error_shows_the_spelling(millrace, query):
    assert SPELLINGS[query] in millrace("check", "-e", TABLE + query, status=2).stderr
