"""Variables, secrets, settings, and the SQL that Spark lacks."""

import json

import pytest

SECRET = "hunter2-hunter2"


def rows(millrace, sql, *flags, **how):
    return [
        json.loads(line) for line in millrace("run", "--workers", "1", *flags, "-e", sql, **how).stdout.splitlines()
    ]


def test_a_variable_in_a_string_is_data(millrace):
    value = "it's \\n ${OTHER}'; --"
    assert rows(millrace, "SELECT '<${V}>' AS v", "--var", f"V={value}") == [{"v": f"<{value}>"}]


def test_where_variables_come_from(millrace):
    (millrace.directory / "value.txt").write_text("from a file\n")
    sql = r"SELECT ${A} AS a, ${B} AS b_${B}, '${EMPTY:-else}' AS c, '${file:value.txt}' AS d, '\${A}' AS e -- ${UNSET}"
    assert rows(millrace, sql, "--var", "A=1", env={"A": "9", "B": "2", "EMPTY": ""}) == [
        {"a": 1, "b_2": 2, "c": "else", "d": "from a file", "e": "${A}"}
    ]


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        (f"CREATE TABLE t USING noop OPTIONS ('a.password' = '{SECRET}', 'b' = 'c')", 2),
        (f"CREATE TABLE t USING noop OPTIONS ('a.password' = '{SECRET})", 2),
        (f"CREATE TABLE t USING noop OPTOINS ('a.password' = '{SECRET}')", 2),
        (f"CREATE TABLE t USING noop OPTIONS ('url' = 'https://me:{SECRET}@example.com')", 2),
        (f"SELECT '${{API_TOKEN:-{SECRET}}}', nothing", 2),
        ("SELECT DATE '${DB_PASSWORD}'", 2),
        ("SELECT DATE '${file:key}'", 2),
        ("SELECT a || '${PLAIN}' FROM t", 0),
        ("SELECT count(*) FILTER (WHERE a = upper('${PLAIN}')) FROM t GROUP BY a || '${file:key}'", 0),
        (f"SELECT aes_encrypt(a, '{SECRET}!') FROM t", 0),
        (f"SELECT nothing, aes_encrypt(a, '{SECRET}!') FROM t", 2),
    ],
)
def test_secrets_reach_no_plan_or_message(millrace, sql, status):
    (millrace.directory / "key").write_text(SECRET)
    (millrace.directory / "p.sql").write_text(
        "CREATE TABLE s (a STRING) USING memory;\n" + sql.replace("FROM t", "FROM s")
    )
    done = millrace("check", "p.sql", env={"DB_PASSWORD": SECRET, "PLAIN": SECRET}, status=status)
    assert "hunter2" not in (done.stdout + done.stderr).lower()


def test_a_setting_applies_to_what_follows(millrace):
    query = "SELECT hour(timestamp_seconds(0)) AS hour;"
    sql = f"{query} SET spark.sql.session.timeZone = Asia/Tokyo; {query} SET TIME ZONE '-02:00'; {query}"
    assert rows(millrace, sql) == [{"hour": 0}, {"hour": 9}, {"hour": 22}]


def test_the_flag_wins_over_set(millrace):
    sql = "SET spark.sql.ansi.enabled = true; SELECT 1 / 0 IS NULL AS lenient"
    assert rows(millrace, sql, "--set", "spark.sql.ansi.enabled=false") == [{"lenient": True}]


def test_spark_tuning_is_ignored_with_a_note(millrace):
    done = millrace("run", "-e", "SET spark.sql.shuffle.partitions = 8; SELECT 1")
    assert 'note: setting "spark.sql.shuffle.partitions" tunes Spark, and is ignored' in done.stderr


def test_qualify_filters_after_every_over(millrace):
    sql = "SELECT id, count(*) OVER () AS n FROM range(5) QUALIFY row_number() OVER (ORDER BY id DESC) = 1"
    assert rows(millrace, sql) == [{"id": 4, "n": 5}]


def test_distinct_on_takes_an_alias_or_an_unselected_column(millrace):
    sql = "SELECT DISTINCT ON (parity, id > 3) id % 2 AS parity FROM range(5) ORDER BY 1"
    assert rows(millrace, sql) == [{"parity": 0}, {"parity": 0}, {"parity": 1}]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("k, v FROM t ORDER BY k, v DESC", [("a", 3), ("b", 7)]),
        ("k, v FROM t ORDER BY 2 DESC", [("b", 7), ("a", 3)]),
        ("k, v FROM t ORDER BY k DESC, v", [("b", None), ("a", 1)]),
        ("k, -v AS w FROM t ORDER BY k, abs(v - 2) NULLS LAST LIMIT 1", [("a", -2)]),
        ("k, v % 2 AS odd FROM t GROUP BY k, odd ORDER BY k, max(v) NULLS LAST", [("a", 0), ("b", 1)]),
        ("k, v FROM t ORDER BY k, row_number() OVER (ORDER BY v DESC)", [("a", 3), ("b", 7)]),
        ("k, v FROM t ORDER BY k, v = (SELECT max(v) - 5 FROM t) DESC, v", [("a", 2), ("b", 5)]),
    ],
)
def test_order_by_chooses_the_row_that_distinct_on_keeps(millrace, query, expected):
    table = "WITH t(k, v) AS (VALUES ('a', 1), ('b', 5), ('a', 3), ('b', NULL), ('a', 2), ('b', 7))"
    found = rows(millrace, f"{table} SELECT DISTINCT ON (k) {query}")
    assert [(*row.values(), None)[:2] for row in found] == expected


def test_order_by_cannot_choose_among_a_streams_rows(millrace):
    sql = "CREATE TABLE r USING rate; SELECT DISTINCT ON (value % 2) * FROM r ORDER BY value % 2, timestamp DESC"
    assert "so ORDER BY cannot choose another" in millrace("check", "-e", sql, status=2).stderr


def test_over_may_read_the_alias_of_another(millrace):
    sql = "SELECT row_number() OVER (ORDER BY id DESC) AS place, sum(place) OVER (ORDER BY id) AS running FROM range(2)"
    assert rows(millrace, sql + " ORDER BY id") == [{"place": 2, "running": 2}, {"place": 1, "running": 3}]
