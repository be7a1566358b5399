"""What `millrace check` says of a plan, what it refuses, and which edits keep a checkpoint's state."""

import pytest

TABLES = """
CREATE TABLE orders (id INT, card STRING, amount INT, ts TIMESTAMP) USING memory;
CREATE TABLE shipments (id INT, carrier STRING, ts TIMESTAMP) USING memory;
CREATE TABLE cards (card STRING, country STRING) USING json OPTIONS ('path' = 'cards.json', 'refreshInterval' = '90s');
CREATE TABLE latest (card STRING, country STRING, PRIMARY KEY (card)) USING memory;
CREATE TABLE updated USING memory OPTIONS ('outputMode' = 'update');
CREATE TABLE appended USING memory OPTIONS ('outputMode' = 'append');
CREATE TABLE whole USING memory OPTIONS ('outputMode' = 'complete');
CREATE TEMPORARY VIEW o AS SELECT * FROM orders WATERMARK ts DELAY OF INTERVAL 10 SECONDS;
CREATE TEMPORARY VIEW s AS SELECT * FROM shipments WATERMARK ts DELAY OF INTERVAL 10 SECONDS;
"""
MINUTES = "(SELECT card, window, count(*) AS n FROM o GROUP BY card, window(ts, '1 minute'))"
COUNTS = "(SELECT card, count(*) AS n FROM o GROUP BY card)"
RANGE = "s.ts BETWEEN o.ts AND o.ts + INTERVAL 1 HOUR"


def check(millrace, query, *flags, status=0):
    return millrace("check", "-e", TABLES + query, *flags, status=status)


PLAN = """\
query "appended": streaming, append mode
  sink appended (memory)
    project country, start, shipped
      aggregate by country, window(ts, 1 minute 30 seconds): count(carrier)
        * state: a group is dropped when the watermark reaches its end
        * emits final results, when the watermark closes them
        inner join on left.card = right.card
          * holds the right side in memory, within table.memory, read again every 1 minute 30 seconds
          left join on (left.id = right.id) AND (left.ts = right.ts)
            * state: a left row is dropped when the watermark reaches ts, a right row at ts
            watermark on ts, delay 10 seconds
              scan orders (memory): id, card, ts
            watermark on ts, delay 10 seconds
              scan shipments (memory): id, carrier, ts
          scan cards (json): card, country
"""


def test_the_plan_shows_operators_columns_and_bounds(millrace):
    done = check(
        millrace,
        """INSERT INTO appended
        SELECT country, window.start, count(carrier) AS shipped
        FROM o LEFT JOIN s ON o.id = s.id AND o.ts = s.ts JOIN cards c ON o.card = c.card
        GROUP BY country, window(o.ts, '90 seconds')""",
    )
    assert done.stdout == PLAN
    assert "warning" not in done.stderr


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("SELECT card, count(*) FROM o GROUP BY card", "every group of this aggregate"),
        ("SELECT collect_list(card) FROM o", "every group of this aggregate"),
        ("SELECT count(*) FROM orders GROUP BY window(ts, '1 minute')", "every group of this aggregate"),
        ("INSERT INTO whole SELECT count(*) FROM o GROUP BY window(ts, '1 minute')", "every group of this aggregate"),
        (
            "INSERT INTO appended SELECT count(*) FROM o GROUP BY ROLLUP (card, window(ts, '1 minute'))",
            "the grouping sets that have no window",
        ),
        ("SELECT DISTINCT card FROM o", "every key of this DISTINCT"),
        ("SELECT carrier FROM o JOIN s USING (id)", "every row of this join"),
        ("SELECT carrier FROM o JOIN s ON o.id = s.id AND s.ts >= o.ts", "every left row of this join"),
        (f"SELECT carrier FROM o JOIN s ON o.id = s.id OR {RANGE}", "every row of this join"),
        ("SELECT lag(id) OVER (PARTITION BY card ORDER BY ts) FROM o", "something of every partition of this OVER"),
    ],
)
def test_state_that_nothing_bounds_is_warned_of(millrace, query, kept):
    done = check(millrace, query)
    assert done.stderr.count("warning: state is unbounded") == 1
    assert f"keeps {kept} for ever" in done.stderr
    assert "* state: unbounded" in done.stdout


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM o",
        "SELECT count(*) FROM o GROUP BY card, ts",
        "SELECT count(*) FROM orders GROUP BY window(current_timestamp(), '1 minute')",
        "SELECT count(*) FROM o GROUP BY GROUPING SETS (window(ts, '1 minute'), window(ts, '1 hour'))",
        "SELECT count(*) FROM o GROUP BY card, session_window(ts, '1 minute')",
        "SELECT DISTINCT ON (id) WITHIN WATERMARK * FROM o",
        f"SELECT DISTINCT card, window.start FROM {MINUTES}",
        f"SELECT * FROM {MINUTES} a FULL JOIN {MINUTES} b ON a.window.start = b.window.start",
        f"SELECT max(a.n) FROM {MINUTES} a FULL JOIN {MINUTES} b USING (window) GROUP BY window(window, '1 hour')",
        "SELECT count(*) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL 1 MINUTE PRECEDING) FROM o",
        f"SELECT carrier FROM o, s WHERE o.id = s.id AND {RANGE}",
        "SELECT card FROM o LIMIT 3",
    ],
)
def test_bounded_state_draws_no_warning(millrace, query):
    done = check(millrace, query)
    assert "warning" not in done.stderr
    assert "* state: " in done.stdout
    assert "unbounded" not in done.stdout


@pytest.mark.parametrize(
    ("condition", "left", "right"),
    [
        (RANGE, "ts + 1 hour 1 millisecond", "ts + 1 millisecond"),
        ("s.ts > o.ts - INTERVAL 5 SECONDS AND o.ts + INTERVAL 1 DAY > s.ts", "ts + 1 day", "ts + 5 seconds"),
        ("s.ts - INTERVAL 9 SECONDS < o.ts AND INTERVAL 2 SECONDS + o.ts < s.ts", "ts + 9 seconds", "ts - 2 seconds"),
        ("s.ts - o.ts < INTERVAL 1 MINUTE AND o.ts - s.ts < INTERVAL 1 HOUR", "ts + 1 minute", "ts + 1 hour"),
        ("abs(s.ts - o.ts) < INTERVAL 3 MINUTES", "ts + 3 minutes", "ts + 3 minutes"),
        ("abs(unix_micros(s.ts) - unix_micros(o.ts)) < 7", "ts + 7 microseconds", "ts + 7 microseconds"),
        ("s.ts = o.ts + INTERVAL 1 MINUTE", "ts + 1 minute", "ts"),
        ("s.ts > o.ts AND s.ts < timestampadd(MINUTE, 5, o.ts)", "ts + 5 minutes", "ts"),
        ("s.ts > o.ts AND timestampdiff(MICROSECOND, o.ts, s.ts) < 5", "ts + 5 microseconds", "ts"),
        ("s.ts > o.ts AND s.ts < o.ts + INTERVAL 1 MONTH", "ts + INTERVAL '1' MONTH", "ts"),
    ],
)
def test_bounds_follow_from_the_condition(millrace, condition, left, right):
    plan = check(millrace, f"SELECT carrier FROM o FULL JOIN s ON o.id = s.id AND {condition}").stdout
    assert f"a left row is dropped when the watermark reaches {left}, a right row at {right}\n" in plan


def test_a_day_may_be_longer_where_clocks_change(millrace):
    query = "SELECT carrier FROM o JOIN s ON s.ts > o.ts AND s.ts < o.ts + INTERVAL 1 DAY"
    plan = check(millrace, query, "--set", "spark.sql.session.timeZone=Europe/Paris").stdout
    assert "reaches ts + 1 day 2 hours," in plan


@pytest.mark.parametrize(
    ("query", "error", "hint", "rewrite"),
    [
        (
            "INSERT INTO appended SELECT count(*) FROM orders GROUP BY window(ts, '1 minute')",
            "cannot run in append mode an aggregate whose groups are never final",
            "Add WATERMARK",
            "INSERT INTO appended SELECT count(*) FROM o GROUP BY window(ts, '1 minute')",
        ),
        (
            f"SELECT count(*) FROM {COUNTS}",
            "cannot feed another stateful operator from an aggregate whose groups are never final",
            "count(DISTINCT x)",
            "SELECT count(DISTINCT card) FROM o",
        ),
        (
            f"INSERT INTO appended SELECT max(n) FROM {MINUTES} m GROUP BY window(m.window.start, '1 hour')",
            "cannot run in append mode an aggregate whose groups are never final",
            "window(window, '1 hour')",
            f"INSERT INTO appended SELECT max(n) FROM {MINUTES} m GROUP BY window(m.window, '1 hour')",
        ),
        (
            f"SELECT * FROM {COUNTS} ORDER BY n LIMIT 3",
            "cannot sort, limit or rank the groups of a stream in update mode",
            "'complete'",
            f"INSERT INTO whole SELECT * FROM {COUNTS} ORDER BY n LIMIT 3",
        ),
        (
            "SELECT * FROM o ORDER BY amount",
            "cannot sort a stream, since it never ends",
            "PARTITION BY window",
            "SELECT row_number() OVER (PARTITION BY window(ts, '1 minute') ORDER BY amount) FROM o",
        ),
        (
            "SELECT lead(id) OVER (ORDER BY ts) FROM o",
            "cannot run lead() OVER this frame along a stream",
            "PARTITION BY a window",
            "SELECT lead(id) OVER (PARTITION BY window(ts, '1 hour') ORDER BY ts) FROM o",
        ),
        (
            "INSERT INTO appended SELECT lag(id) OVER (ORDER BY ts) FROM orders",
            "cannot run OVER in append mode unless it is ordered by the event time",
            "Add WATERMARK",
            "INSERT INTO appended SELECT lag(id) OVER (ORDER BY ts) FROM o",
        ),
        (
            "INSERT INTO whole SELECT card FROM o",
            'cannot run query "whole" in complete mode, since it does not end in an aggregate',
            "'append'",
            "INSERT INTO appended SELECT card FROM o",
        ),
        (
            "INSERT INTO updated SELECT count(*) FROM o GROUP BY card, session_window(ts, '1 minute')",
            "cannot run session windows in update mode",
            "'append'",
            "INSERT INTO appended SELECT count(*) FROM o GROUP BY card, session_window(ts, '1 minute')",
        ),
        (
            "SELECT DISTINCT ts FROM (SELECT DISTINCT * FROM orders) WATERMARK ts DELAY OF INTERVAL 1 SECOND",
            "cannot set a WATERMARK after an aggregate, DISTINCT, OVER or stream join",
            "on the stream that is read",
            "SELECT DISTINCT * FROM o",
        ),
        (
            "SELECT carrier FROM o LEFT JOIN s ON o.id = s.id AND s.ts >= o.ts",
            "cannot run a left join between streams unless time bounds the matches of its left rows",
            "BETWEEN",
            f"SELECT carrier FROM o LEFT JOIN s ON o.id = s.id AND {RANGE}",
        ),
        (
            "SELECT amount FROM cards FULL JOIN o USING (card)",
            "cannot run a full join that keeps a table's unmatched rows against a stream",
            "stream LEFT JOIN table",
            "SELECT amount FROM o LEFT JOIN cards USING (card)",
        ),
        (
            "SELECT * FROM cards WHERE card IN (SELECT card FROM o)",
            "cannot run a semi join that looks for a table's rows in a stream",
            "DISTINCT",
            "SELECT DISTINCT cards.* FROM o JOIN cards USING (card)",
        ),
        (
            "SELECT (SELECT carrier FROM s WHERE s.id = o.id) FROM o",
            "cannot run a scalar subquery over a stream here",
            "LEFT JOIN",
            f"SELECT carrier FROM o LEFT JOIN s ON o.id = s.id AND {RANGE}",
        ),
        (
            "SELECT amount FROM cards JOIN latest USING (card) JOIN o USING (card)",
            'cannot read lookup table "latest" except by joining a stream to it',
            "Write the stream first",
            "SELECT amount FROM o JOIN cards USING (card) JOIN latest USING (card)",
        ),
        (
            "SELECT card FROM o UNION ALL SELECT card FROM cards",
            "cannot take the union of a stream and static rows",
            "two INSERT",
            "INSERT INTO updated SELECT card FROM o; INSERT INTO updated SELECT card FROM cards",
        ),
    ],
)
def test_a_refusal_names_a_rewrite_that_runs(millrace, query, error, hint, rewrite):
    refusal = check(millrace, query, status=2).stderr
    assert f"error: {error}" in refusal
    assert hint in refusal.split("hint: ")[1]
    check(millrace, rewrite)


def test_standard_input_is_read_once(millrace):
    table = "CREATE TABLE t (k INT) USING csv OPTIONS ('path' = '-');"
    queries = "SELECT sum(t.k) AS s FROM t JOIN t u ON t.k = u.k + 1; SELECT count(*) AS n FROM t"
    done = millrace("run", "-e", table + queries, stdin="1\n2\n3\n")
    assert sorted(done.stdout.split()) == ['{"n":3}', '{"s":5}']
    refused = millrace("check", "-e", table + "SELECT k - (SELECT min(k) FROM t) FROM t", status=2)
    assert 'error: cannot read standard input or a pipe a second time, for table "t"' in refused.stderr


def state_after(millrace, before, after, *flags):
    """How `check` lists each operator's state for `after`, given a checkpoint that `before` took."""
    millrace("run", "-e", TABLES + before, "--checkpoint", "ckpt", "--available-now", *flags)
    listing = check(millrace, after, "--checkpoint", "ckpt", *flags, status=None).stdout.split("checkpoint ckpt\n")[1]
    return sorted(line.split()[0] for line in listing.splitlines() if "state of" in line)


SUMS = "SELECT card, sum(amount), count(*) FROM o GROUP BY card, window(ts, '1 minute')"
PAIRS = f"SELECT carrier FROM o JOIN s ON o.id = s.id AND {RANGE}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            SUMS,
            "SELECT count(*) + 1, upper(card) FROM o GROUP BY card, window(ts, '60 seconds') HAVING sum(amount) > 9",
        ),
        (
            SUMS,
            "SELECT sum(a), count(*) FROM (SELECT ts AS t, amount AS a, card AS c FROM o WHERE id > 0) "
            "GROUP BY c, window(t, '1 minute')",
        ),
        (PAIRS, f"SELECT upper(carrier) FROM o, s WHERE amount > 5 AND s.id = o.id AND {RANGE}"),
        ("SELECT DISTINCT ON (id) card FROM o", "SELECT DISTINCT ON (id) amount, ts FROM o WHERE amount > 0"),
    ],
)
def test_state_survives_filters_and_projections(millrace, before, after):
    assert state_after(millrace, before, after) == ["kept"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SUMS, SUMS.replace("1 minute", "2 minutes")),
        (PAIRS, PAIRS.replace("1 HOUR", "2 HOURS")),
        (PAIRS, PAIRS.replace("SELECT carrier", "SELECT carrier, amount")),
    ],
)
def test_state_that_would_mean_something_else_is_not_reused(millrace, before, after):
    assert state_after(millrace, before, after) == ["dropped", "new"]


def test_a_sum_of_other_values_starts_afresh_beside_the_count(millrace):
    in_cents = SUMS.replace("FROM o", "FROM (SELECT card, ts, amount * 100 AS amount FROM o)")
    assert state_after(millrace, SUMS, in_cents) == ["dropped", "kept", "new"]


def test_a_secret_reaches_neither_plan_nor_checkpoint(millrace, tmp_path):
    query = "SELECT count(*) FROM o WHERE card <> '${SALT}' GROUP BY concat(card, upper('x${SALT}'))"
    assert state_after(millrace, query, query, "--var", "SALT=hunter2") == ["kept"]
    plan = check(millrace, query, "--var", "SALT=hunter2")
    assert "hunter2" not in (plan.stdout + plan.stderr).lower()
    for file in (tmp_path / "ckpt").rglob("*"):
        assert not file.is_file() or b"hunter2" not in file.read_bytes().lower()


def test_columns_that_double_in_each_view_plan_quickly(each_millrace):
    views = "".join(f"CREATE TEMPORARY VIEW v{n + 1} AS SELECT id + id AS id FROM v{n};" for n in range(60))
    query = f"CREATE TEMPORARY VIEW v0 AS SELECT id FROM o; {views} SELECT DISTINCT id FROM v60"
    assert "distinct on id" in check(each_millrace, query).stdout
