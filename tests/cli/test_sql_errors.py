"""Wrong SQL is refused with a whole message: place, cause, caret and hint. So is SQL past a limit."""

import re
from pathlib import Path

import pytest

TABLES = """\
CREATE TABLE payments (card STRING, amount DECIMAL(10,2), ts TIMESTAMP) USING memory;
CREATE TABLE totals (card STRING, total INT) USING noop;
"""

# The line that a message quotes is the statement that causes it.
MESSAGES = Path(__file__).with_name("sql_errors.txt").read_text().rstrip().split("\n\n")


def statement_of(message):
    return re.search(r"^  3 \| (.*)$", message, re.MULTILINE)[1]


def check(millrace, sql, status=2):
    (millrace.directory / "p.sql").write_text(TABLES + sql)
    return millrace("check", "p.sql", status=status).stderr


@pytest.mark.parametrize("message", MESSAGES, ids=statement_of)
def test_message(millrace, message):
    assert check(millrace, statement_of(message)) == message + "\n"


def test_a_file_with_no_query(millrace):
    assert check(millrace, "") == (
        "error: the SQL has no query to run\n  hint: Add an INSERT INTO, or a SELECT to print.\n"
    )


def chain(first, each, count, last):
    """Definitions of which each is made from the one before."""
    return first + "".join(each.format(new=i + 1, old=i) for i in range(count)) + last.format(old=count)


def views(body, count):
    return chain("CREATE VIEW v0 AS SELECT 1 AS a;", f"CREATE VIEW v{{new}} AS {body};", count, "TABLE v{old}")


def functions(body, count):
    each = f"CREATE FUNCTION f{{new}}(x BIGINT) RETURN {body};"
    return chain("CREATE FUNCTION f0(x BIGINT) RETURN x;", each, count, "SELECT f{old}(id) FROM range(1)")


def aliases(body, count):
    return chain("SELECT id AS a0", f", {body} AS a{{new}}", count, " FROM range(1)")


def listed(item, count, between=", "):
    return between.join(item.format(i) for i in range(count))


PAST_A_LIMIT = {
    "text": ("SELECT '" + "x" * (5 << 20) + "'", "4 MB|too large|larger"),
    "parentheses": ("SELECT " + "(" * 100_000 + "1" + ")" * 100_000, "nested more than 200"),
    "negations": ("SELECT " + "NOT " * 100_000 + "true", "nested more than 200"),
    "cases": ("SELECT " + "CASE WHEN true THEN " * 50_000, "nested more than 200"),
    "operators": ("SELECT amount" + " + 1" * 100_000 + " FROM payments", "nested too deeply"),
    "fields": ("SELECT array(1)" + "[0]" * 100_000, "nested too deeply"),
    "joins": ("SELECT 1 FROM payments" + ", payments" * 50_000, "nested too deeply"),
    "set operations": ("SELECT 1" + " UNION SELECT 1 UNION ALL SELECT 1" * 20_000, "nested too deeply"),
    "types": ("SELECT NULL::" + "ARRAY<" * 1000 + "INT" + ">" * 1000, "nested 100 deep"),
    "deep views": (views("SELECT a FROM v{old}", 1000), "nested too deeply"),
    "doubling views": (views("TABLE v{old} UNION ALL TABLE v{old}", 60), "too large"),
    "doubling functions": (functions("f{old}(f{old}(x))", 60), "too large"),
    "doubling aliases": (aliases("a{old} + a{old}", 60), "too large|parts"),
    "columns": ("SELECT " + listed("{}", 5000), "4096 columns"),
    "grouping sets": (f"SELECT 1 FROM payments GROUP BY CUBE ({listed('amount + {}', 40)})", "4096 grouping sets"),
}

WITHIN_THE_LIMITS = {
    "operators": "SELECT id" + " + 1" * 1000 + " FROM range(1)",
    "alternatives": "SELECT id FROM range(1) WHERE " + listed("id = {}", 20_000, " OR "),
    "list": f"SELECT id FROM range(1) WHERE id IN ({listed('{}', 100_000)})",
    "rows": "VALUES " + listed("({}, 'a')", 50_000),
    "union": listed("SELECT {} AS a", 2000, " UNION ALL "),
    "columns": "SELECT " + listed("id + {0} AS c{0}", 4000) + " FROM range(1)",
    "views": views("SELECT a + 1 AS a FROM v{old}", 150),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(each_millrace, name):
    sql, complaint = PAST_A_LIMIT[name]
    assert re.search(complaint, check(each_millrace, sql))


@pytest.mark.parametrize("name", WITHIN_THE_LIMITS)
def test_within_the_limits(each_millrace, name):
    assert check(each_millrace, WITHIN_THE_LIMITS[name], status=0) == ""
