"""The jdbc connector, against a real PostgreSQL."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from conftest import PROGRAM, ROOT
from kafka_cluster import make_certificates
from pipelines import Running, printed
from postgres_server import OWNER, PASSWORD, USER, Postgres, free_port

pytestmark = pytest.mark.xdist_group("postgres")


@pytest.fixture(scope="module")
def server():
    made = Postgres(fsync="off", ssl="on", ssl_cert_file="../broker.pem")
    make_certificates(made.directory)
    made.settings["ssl_key_file"] = "../broker.key"
    if OWNER:
        shutil.chown(made.directory / "broker.key", OWNER)
    with made:
        yield made


@pytest.fixture
def db(server):
    server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return server


def stream(directory, columns, *rows):
    """Add rows to a file, and declare it."""
    with (directory / "in.json").open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return f"CREATE TABLE source ({columns}) USING json OPTIONS (path 'in.json');"


def numbered(*bounds):
    return [{"id": number} for number in range(*bounds)]


def rejected(directory):
    return [json.loads(line) for line in (directory / "state/rejected.jsonl").read_text().splitlines()]


def catch_up(millrace, sql, status=0):
    return millrace("run", "--available-now", "--workers", 2, "--checkpoint", "state", "-e", sql, status=status)


@contextmanager
def session(db, first):
    """A transaction that has run those statements. It takes more, without waiting for them."""
    process = subprocess.Popen(db.psql(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    try:
        print(f"BEGIN; {first}; SELECT 'done';", file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"
        yield lambda sql: print(sql, file=process.stdin, flush=True)
    finally:
        process.kill()
        process.communicate()


def waiting_for(db, table):
    return db.sql(f"SELECT pid FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass")


EVERY_TYPE = {
    "BOOLEAN": ("true", "boolean"),
    "TINYINT": ("-128Y", "smallint"),
    "INT": ("7", "integer"),
    "BIGINT": ("9223372036854775807L", "bigint"),
    "FLOAT": ("float(0.1)", "real"),
    "DOUBLE": ("-1.2345678901234567E300D", "double precision"),
    "DOUBLE ": ("double('NaN')", "double precision"),
    "DECIMAL(38,10)": ("-1234567890123456789012345678.0123456789BD", "numeric(38,10)"),
    "STRING": (r"'\'); DROP TABLE t; -- \\ $1 é'", "text"),
    "BINARY": ("X'00FF5C'", "bytea"),
    "DATE": ("DATE '-0043-03-15'", "date"),
    "DATE ": ("DATE '+12345-01-01'", "date"),
    "TIMESTAMP": ("TIMESTAMP '2024-10-27 00:30:00.123456Z'", "timestamp with time zone"),
    "TIMESTAMP ": ("TIMESTAMP '1800-01-01 00:00:00'", "timestamp with time zone"),
    "TIMESTAMP_NTZ": ("TIMESTAMP_NTZ '2024-03-31 02:30:00.000001'", "timestamp without time zone"),
    "INTERVAL YEAR TO MONTH": ("INTERVAL '-1-2' YEAR TO MONTH", "interval"),
    "INTERVAL DAY TO SECOND": ("INTERVAL '-3 04:05:06.000007' DAY TO SECOND", "interval"),
    "INTERVAL": ("make_interval(0, -1, 0, 2, 3, 0, 0.5)", "interval"),
    "ARRAY<STRING>": ("array('a', NULL)", "jsonb"),
    "MAP<INT, BINARY>": ("map(1, X'01')", "jsonb"),
    "STRUCT<t: TIMESTAMP, n: INT>": (
        "named_struct('t', TIMESTAMP '2024-01-01 00:00:00.000001', 'n', int(NULL))",
        "jsonb",
    ),
    "VARIANT": ("""parse_json('{"a": [1, "b"]}')""", "jsonb"),
}


def test_every_type_comes_back_as_it_went(each_millrace, db):
    values = ", ".join(f"{value} AS c{n}" for n, (value, _) in enumerate(EVERY_TYPE.values()))
    table = "SET spark.sql.session.timeZone = 'Europe/Amsterdam';"
    table += db.table("t", ", ".join(f"c{n} {name}" for n, name in enumerate(EVERY_TYPE)))
    texts = "SELECT " + ", ".join(f"string(c{n}) AS c{n}" for n in range(len(EVERY_TYPE)))
    sql = f"""{table} INSERT INTO t SELECT {values}; INSERT INTO t SELECT {", ".join(["NULL"] * len(EVERY_TYPE))};
        {texts} FROM (SELECT {values}); {texts} FROM t"""
    sent, *read = printed(each_millrace("run", "-e", sql))
    assert read == [sent, {}]
    types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"
    assert db.sql(types).splitlines() == [stored for _, stored in EVERY_TYPE.values()]
    assert db.sql("SELECT c10, c12, c16 FROM t LIMIT 1").split("|") == [
        "0044-03-15 BC",
        "2024-10-27 00:30:00.123456+00",
        "-3 days -04:05:06.000007",
    ]


def test_an_existing_table_keeps_its_own_types_and_names(millrace, db):
    db.sql("""CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE "Odd; ""name" (
        serial bigserial, id uuid, "Mood" mood, tags varchar(9)[], at timestamp, "a""b" numeric(5,1), flag bool)""")
    row = r"""'b68a35a7-17ad-35b3-af2a-ae46edb4545a' AS ID, 'ok' AS mood, array('x,"y\\', NULL, 'NULL') AS tags,
        TIMESTAMP '2024-01-01 12:00:00' AS at, 1.5 AS `a"b`"""
    table = "SET spark.sql.session.timeZone = 'Asia/Tokyo';" + db.table("t", dbtable='PUBLIC."Odd; ""name"')
    [read] = printed(millrace("run", "-e", f"{table} INSERT INTO t SELECT {row}; SELECT * FROM t"))
    assert read == {
        "serial": 1,
        "id": "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
        "Mood": "ok",
        "tags": ['x,"y\\', None, "NULL"],
        "at": "2024-01-01T12:00:00.000+09:00",
        'a"b': 1.5,
    }


@pytest.mark.parametrize(
    ("columns", "says"),
    [
        ("id int PRIMARY KEY, nane text", 'It has no column "name"'),
        ("id int PRIMARY KEY, name int", 'column "name" is integer, and the query gives STRING'),
        ("id int PRIMARY KEY, name text, more int NOT NULL", '"more" is NOT NULL and has no default'),
        ('id int PRIMARY KEY, "Name" text, "NAME" text', 'could be "Name" or "NAME"'),
        ("id int PRIMARY KEY, name name", 'column "name" is name, and the query gives STRING'),
        ("id int, name text", 'ALTER TABLE "t" ADD UNIQUE ("id")'),
    ],
)
def test_a_table_that_does_not_fit_is_refused_at_the_start(millrace, db, columns, says):
    db.sql(f"CREATE TABLE t ({columns})")
    sql = stream(millrace.directory, "id INT, name STRING") + db.table("t", "id INT PRIMARY KEY, name STRING")
    assert says in catch_up(millrace, sql + "INSERT INTO t SELECT * FROM STREAM source", status=2).stderr


def test_no_stray_table_is_made_of_a_name(millrace, db):
    long = "x" + "é" * 40
    for name in " public . T\n", "`t`", ' "t" ':
        millrace("run", "-e", db.table("t", dbtable=name) + f"INSERT INTO t SELECT 1 AS `{long}`")
    query = db.table("t", dbtable="(SELECT * FROM t) q") + "INSERT INTO t SELECT 1 AS id"
    assert "is a query" in millrace("run", "-e", query, status=2).stderr
    assert printed(millrace("run", "-e", db.table("t", f"`{long}` INT") + "SELECT * FROM t")) == [{long: 1}] * 3


def test_domains_and_triggers_count_in_what_fits(millrace, db):
    db.sql("""CREATE DOMAIN a AS int; CREATE DOMAIN b AS a; CREATE TABLE t (id b, twice int NOT NULL);
        CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.twice = 2 * NEW.id; RETURN NEW; END';
        CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill()""")
    millrace("run", "-e", db.table("t") + "INSERT INTO t SELECT 4 AS id")
    assert db.sql("SELECT * FROM t") == "4|8"


def test_a_limited_user_does_what_it_may(millrace, db):
    db.sql("""CREATE ROLE bob LOGIN PASSWORD 'bobs-password'; ALTER ROLE bob SET synchronous_commit = off;
        CREATE TABLE t (id int, commits text DEFAULT current_setting('synchronous_commit'));
        GRANT USAGE ON SCHEMA public TO bob; GRANT INSERT, SELECT (id) ON t TO bob;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY odd ON t USING (id % 2 = 1)""")
    sql = db.table("t", "id INT", user="bob", password="bobs-password") + "INSERT INTO t VALUES (1), (2);"
    done = millrace("run", "-e", sql + "SELECT * FROM t", status=3)
    assert printed(done) == [{"id": 1}] and "row-level security" in done.stderr
    assert db.sql("SELECT * FROM t") == "1|on"


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "GMT+9", "Etc/GMT-9"])
def test_the_server_works_in_the_zone_of_the_session(millrace, db, zone):
    db.sql("CREATE TABLE t (id int, at timestamptz DEFAULT now(), local timestamp DEFAULT now())")
    query = """SELECT at, local, timestamptz '2020-01-01 20:00Z'::date AS day,
        ARRAY[timestamptz '1800-01-01 00:00Z'] AS old FROM t"""
    sql = f"SET spark.sql.session.timeZone = '{zone}';" + db.table("t")
    sql += db.table("q", dbtable=None, query=query.replace("\n", "")) + "INSERT INTO t SELECT 1 AS id;"
    done = millrace("run", "-e", sql + "SELECT at = local AS same, day, unix_seconds(old[0]) AS old FROM q")
    assert printed(done) == [{"same": True, "day": "2020-01-02", "old": -5364662400}]


def test_a_wide_numeric_is_read_whole(millrace, db):
    db.sql("""CREATE TABLE t (a numeric(78), b numeric(50,2), c numeric(5,-2), d numeric(3,25));
        INSERT INTO t VALUES (1e37, 1e30 + 0.25, 1200, 1e-25)""")
    done = millrace("run", "-e", db.table("t") + "SELECT concat_ws(' ', a, b, c, d) AS all FROM t")
    assert printed(done) == [{"all": f"{10**37} {10**30}.25 1200 0.{1:025}"}]


# A key's type, its column's, a key that is kept, and a different one that the column would take for it.
UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
MERGED_KEYS = [
    ("STRING", "char(5)", "ab", "ab "),
    ("STRING", "varchar(3)", "ab ", "ab  "),
    ("STRING", "citext", "Ann", "ann"),
    ("STRING", "text COLLATE any_case", "Ann", "ann"),
    ("STRING", "uuid", UUID, UUID.replace("b", "B")),
    ("STRING", "inet", "::a", "::A"),
    ("STRING", "jsonb", "[1.0]", "[1]"),
    ("STRING", "interval", "1 mon", "30 days"),
    ("DOUBLE", "numeric(5,1)", 1.3, 1.26),
    ("DOUBLE", "real", 0.1, 0.1000000001),
    ("BIGINT", "double precision", 2**53, 2**53 + 1),
    ("DECIMAL(5,2)", "tenths", 1.3, 1.26),
    ("TIMESTAMP", "timestamptz(0)", "2024-01-01T00:00:00Z", "2024-01-01T00:00:00.2Z"),
    ("TIMESTAMP", "timestamp", "2024-10-27T01:30:00Z", "2024-10-27T00:30:00Z"),
    ("ARRAY<DOUBLE>", "numeric(5,1)[]", [1.3], [1.26]),
]


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_keys_that_a_column_makes_equal_do_not_share_a_row(millrace, db, delivery):
    db.sql("""CREATE EXTENSION citext; CREATE DOMAIN tenths AS numeric(5,1);
        CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""")
    db.sql(";".join(f"CREATE TABLE t{n} (id {each[1]} PRIMARY KEY, n bigint)" for n, each in enumerate(MERGED_KEYS)))
    columns = ", ".join(f"k{n} {each[0]}" for n, each in enumerate(MERGED_KEYS))
    kept, other = ({f"k{n}": each[place] for n, each in enumerate(MERGED_KEYS)} for place in (2, 3))
    queries = "SET spark.sql.session.timeZone = 'Europe/Amsterdam';"
    for n in range(len(MERGED_KEYS)):
        queries += db.table(f"t{n}", key="id", delivery=delivery)
        queries += f"INSERT INTO t{n} SELECT k{n} AS id, count(*) AS n FROM STREAM source GROUP BY 1 HAVING n < 3;"
    counts = " UNION ALL ".join(f"SELECT n FROM t{n}" for n in range(len(MERGED_KEYS)))
    # The other key comes and then leaves the result, and so does the first.
    for rows, status, left in ([kept] * 2, 0, ["2"]), ([other], 3, ["2"]), ([other] * 2, None, ["2"]), ([kept], 0, []):
        catch_up(millrace, stream(millrace.directory, columns, *rows) + queries, status=status)
        assert db.sql(counts).split() == left * len(MERGED_KEYS)
    errors = {each["error"] for each in rejected(millrace.directory)}
    assert len(errors) == len(MERGED_KEYS) - 1 and all("cannot tell the row's key" in each for each in errors)


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_keys_may_be_padded_or_in_capitals_if_all_are(millrace, db, delivery):
    db.sql("CREATE TABLE t (id uuid, code char(4), n bigint, PRIMARY KEY (id, code))")
    query = db.table("t", key="id,code", delivery=delivery)
    query += "INSERT INTO t SELECT id, code, count(*) AS n FROM STREAM source GROUP BY ALL HAVING n < 3"

    def run(keys, status):
        rows = [{"id": id, "code": code} for id, code in keys]
        sql = stream(millrace.directory, "id STRING, code STRING", *rows) + query
        millrace("run", "--available-now", "--workers", 1, "--checkpoint", "state", "-e", sql, status=status)
        return db.sql("SELECT id, rtrim(code), n FROM t ORDER BY 2").split()

    padded, full = (UUID.upper(), "éb  "), (UUID.upper(), "abcd")
    assert sorted(run([padded, full, padded], 0)) == [f"{UUID}|abcd|1", f"{UUID}|éb|2"]
    assert run([padded, full, (UUID, "abcd"), (UUID.upper(), "éb")], 3) == [f"{UUID}|abcd|2"]
    errors = sorted(each["error"] for each in rejected(millrace.directory))
    assert len(errors) == 2 and "character(4)" in errors[0] and "uuid" in errors[1]


def test_a_table_of_keys_alone_is_checked_too(millrace, db):
    db.sql("""CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE t (a varchar(3), b bigint); CREATE UNIQUE INDEX ON t (a COLLATE any_case, b)""")
    rows = "('a', 1), ('a', 1), ('A', 1), ('A', 2), ('long', 1)"
    done = millrace("run", "-e", db.table("t", "a STRING, b INT", key="a,b") + f"INSERT INTO t VALUES {rows}", status=3)
    assert db.sql("SELECT * FROM t ORDER BY b").split() == ["a|1", "A|2"] and "cannot tell" in done.stderr


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_a_column_may_be_widened_while_rows_flow(millrace, db, delivery):
    db.sql("CREATE TABLE t (id int)")
    sql = stream(millrace.directory, "id BIGINT", {"id": 1}) + db.table("t", delivery=delivery)
    running = Running(millrace, sql + "INSERT INTO t SELECT * FROM STREAM source")
    running.wait_for(lambda: db.sql("SELECT * FROM t"))
    db.sql("ALTER TABLE t ALTER id TYPE bigint")
    stream(millrace.directory, "", {"id": 2**40}, {"id": 2})
    running.wait_for(lambda: db.sql("SELECT 1 FROM t WHERE id = 2"))
    running.stop()
    assert db.sql("SELECT max(id) FROM t") == str(2**40)


def test_an_overwrite_leaves_other_tables_alone(millrace, db):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE orders (id int REFERENCES t ON DELETE CASCADE);
        INSERT INTO t VALUES (1); INSERT INTO orders VALUES (1)""")
    done = millrace("run", "-e", db.table("t") + "INSERT OVERWRITE t SELECT 1 AS id", status=2)
    assert "Table orders has a foreign key" in done.stderr and db.sql("SELECT * FROM orders") == "1"


def test_only_postgresql_is_supported(millrace):
    sql = "CREATE TABLE t (id INT) USING jdbc OPTIONS (url '%s', dbtable 't'); SELECT * FROM t"
    for url, says in {
        "jdbc:mysql://db/shop?password=hunter22": "is for mysql, but only PostgreSQL is supported",
        "postgres://ann:hunter22@db/shop": "Write jdbc:postgresql://HOST:PORT/DATABASE",
        "jdbc:postgresql://db/shop?password=hunter22&sslmod=require": 'Did you mean "sslmode"',
    }.items():
        message = millrace("check", "-e", sql % url, status=2).stderr
        assert says in message and "hunter22" not in message


def test_logins_and_tls(millrace, db):
    def read(status=0, **options):
        query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid();"
        table = db.table("t", "ssl BOOLEAN", dbtable=None, query=query, **options)
        return millrace("run", "-e", table + "SELECT * FROM t", status=status)

    authority = db.directory / "authority.crt"
    assert printed(read(sslmode="disable")) == [{"ssl": False}]
    in_url = f"{db.url}?ssl=true&sslrootcert={authority}&user={USER}&password=p%26a%3Dss+w%27ord"
    assert printed(read(url=in_url, user=None, password=None)) == [{"ssl": True}]
    assert "certificate" in read(1, sslmode="verify-full", sslrootcert=db.directory / "client.crt").stderr
    refusal = read(1, password="not-the-password").stderr
    assert "authentication failed" in refusal and "not-the-password" not in refusal
    absent = f"jdbc:postgresql://127.0.0.1:{free_port()}/postgres"
    assert "Connection refused" in read(1, url=absent, connectTimeout=1).stderr


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_a_row_that_breaks_a_constraint_is_rejected_alone(each_millrace, db, delivery):
    db.sql("""CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1); CREATE TABLE t (
        id int PRIMARY KEY CHECK (id % 100 <> 7), name varchar(3), parent int REFERENCES parents INITIALLY DEFERRED)""")
    bad = [{"id": 1, "name": "long"}, {"id": 2, "name": "\0"}, {"id": 3, "parent": 2}, {"name": "key"}]
    rows = [*numbered(300), *bad, {"id": 4, "name": "old"}, {"id": 4, "name": "new"}]
    sql = stream(each_millrace.directory, "id INT, name STRING, parent INT", *rows)
    sql += db.table("t", key="id", delivery=delivery) + "INSERT INTO t SELECT * FROM STREAM source"
    catch_up(each_millrace, sql, status=3)
    assert db.sql("SELECT count(*), count(parent), string_agg(name, '') FROM t") == "297|0|new"
    letters = rejected(each_millrace.directory)
    assert len(letters) == 7
    assert any("violates check constraint" in each["error"] and each["raw"] == '{"id":"107"}' for each in letters)


@pytest.mark.parametrize("options", [{"numPartitions": 3}, {"delivery": "exactly-once"}], ids=["three", "once"])
def test_upserts_and_deletes_keep_each_key_in_order(each_millrace, db, options):
    rows = [{"id": number % 211, "n": 1} for number in range(211 * 10 + 100)]
    sql = stream(each_millrace.directory, "id INT, n INT", *rows) + db.table(
        "t", "id INT PRIMARY KEY, n BIGINT", **options
    )
    catch_up(
        each_millrace, sql + "INSERT INTO t SELECT id, sum(n) FROM STREAM source GROUP BY id HAVING sum(n) % 3 < 2"
    )
    assert db.sql("SELECT min(id), count(*), min(n), max(n) FROM t") == "100|111|10|10"


def test_a_lost_connection_and_a_deadlock_lose_nothing(each_millrace, db):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE gate (); CREATE TABLE other ();
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN LOCK gate; LOCK other; RETURN NEW; END';
        CREATE TRIGGER touch BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION touch()""")
    sql = stream(each_millrace.directory, "id INT", *numbered(50)) + db.table("t", key="id")
    with session(db, "LOCK gate") as gate, session(db, "SET deadlock_timeout = '1h'; LOCK other") as other:
        running = Running(each_millrace, sql + "INSERT INTO t SELECT * FROM STREAM source")
        first = running.wait_for(lambda: waiting_for(db, "gate"))
        db.sql(f"SELECT pg_terminate_backend({first})")
        running.wait_for(lambda: waiting_for(db, "gate") not in ("", first))
        other("LOCK t; COMMIT;")
        running.wait_for(lambda: waiting_for(db, "t"))
        gate("COMMIT;")
        running.wait_for(lambda: db.sql("SELECT count(*) FROM t") == "50")
    log = running.stop()
    assert "deadlock detected" in log and "PostgreSQL answers again" in log


def test_exactly_once_through_kills_and_a_failover(millrace):
    with Postgres(fsync="off") as first, Postgres(standby_of=first, fsync="off") as second:
        first.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")
        url = f"jdbc:postgresql://127.0.0.1:{second.port},127.0.0.1:{first.port}/postgres"
        sql = stream(millrace.directory, "id INT", *numbered(100)) + first.table("t", url=url, delivery="exactly-once")
        sql += "INSERT INTO t SELECT * FROM STREAM source"
        first.sql("CREATE TABLE t (id int)")
        running = Running(millrace, sql)
        running.wait_for(lambda: first.sql("SELECT count(*) FROM t") == "100")

        # The commit waits for the standby, so it goes through and its answer is never heard.
        second.crash()
        stream(millrace.directory, "", *numbered(100, 200))
        running.wait_for(lambda: first.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        running.kill()
        second.start()
        stream(millrace.directory, "", *numbered(200, 250))
        running = Running(millrace, sql)
        running.wait_for(lambda: second.sql("SELECT count(DISTINCT id) FROM t") == "250")

        first.crash()
        stream(millrace.directory, "", *numbered(250, 300))
        running.wait_for_log("could not connect to PostgreSQL")
        second.promote()
        running.wait_for(lambda: second.sql("SELECT count(DISTINCT id) FROM t") == "300")
        running.stop()
        assert second.sql("SELECT count(*) FROM t") == "300"


def test_an_older_copy_of_the_checkpoint_is_refused(millrace, db):
    sql = stream(millrace.directory, "id INT", {"id": 1}) + db.table("t", delivery="exactly-once")
    sql += "INSERT INTO t SELECT * FROM STREAM source"
    catch_up(millrace, sql)
    shutil.copytree(millrace.directory / "state", millrace.directory / "copy")
    stream(millrace.directory, "", {"id": 2})
    catch_up(millrace, sql)
    refusal = millrace("run", "--available-now", "--checkpoint", "copy", "-e", sql, status=1).stderr
    assert "already has output that this checkpoint lacks" in refusal
    assert db.sql("SELECT count(*) FROM t") == "2"


def test_a_static_result_is_written_whole_or_not_at_all(millrace, db):
    table = db.table("t", "id BIGINT")
    millrace("run", "-e", table + "INSERT INTO t SELECT * FROM range(5); INSERT OVERWRITE t SELECT * FROM range(3)")
    failing = "SET errors.policy = fail; INSERT OVERWRITE t SELECT 1 DIV (2000 - id) FROM range(3000)"
    millrace("run", "-e", table + failing, status=1)
    assert db.sql("SELECT count(*), max(id) FROM t") == "3|2"


@pytest.mark.parametrize("key", ["", " PRIMARY KEY"])
def test_a_joined_table_is_refreshed(millrace, db, key):
    db.sql("CREATE TABLE names (id int, name text, unread bytea); INSERT INTO names VALUES (1, 'old')")
    sql = db.table("names", f"id INT{key}, name STRING", refreshInterval="50ms") + db.table("t")
    sql += "CREATE TABLE ticks USING rate OPTIONS (rowsPerSecond 20);"
    db.sql("CREATE TABLE t (name text)")
    running = Running(millrace, sql + "INSERT INTO t SELECT name FROM ticks JOIN names ON id = 1 + value % 2")
    running.wait_for(lambda: db.sql("SELECT 1 FROM t WHERE name = 'old'"))
    db.sql("INSERT INTO names VALUES (2, 'new')")
    running.wait_for(lambda: db.sql("SELECT 1 FROM t WHERE name = 'new'"))
    running.stop()


def test_a_joined_table_is_read_again_if_its_connection_is_lost(each_millrace, db):
    db.sql("CREATE TABLE t (id int)")
    query = """SELECT id, repeat('x', 100) AS padding FROM generate_series(1, 1000) id
        WHERE id < 900 OR pg_advisory_xact_lock(1) IS NOT NULL"""
    sql = stream(each_millrace.directory, "id INT", {"id": 1}, {"id": 1000}) + db.table("t", "id INT")
    sql += db.table("known", "id INT, padding STRING", dbtable=None, query=query)
    with session(db, "SELECT 1 FROM pg_advisory_xact_lock(1) WHERE random() < 0") as holder:
        running = Running(each_millrace, sql + "INSERT INTO t SELECT id FROM STREAM source JOIN known USING (id)")
        waiting = running.wait_for(lambda: db.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
        db.sql(f"SELECT pg_terminate_backend({waiting})")
        running.wait_for(lambda: db.sql(f"SELECT pid FROM pg_locks WHERE NOT granted AND pid <> {waiting}"))
        holder("COMMIT;")
        running.wait_for(lambda: db.sql("SELECT 1 FROM t WHERE id = 1000"))
    running.stop()
    assert db.sql("SELECT id FROM t ORDER BY 1").split() == ["1", "1000"]


def test_a_source_rejects_a_value_that_does_not_fit_and_changes_nothing(each_millrace, db):
    db.sql("CREATE TABLE t (n bigint); INSERT INTO t VALUES (1), (5000000000); CREATE SEQUENCE s")
    done = each_millrace("run", "-e", db.table("t", "n INT PRIMARY KEY") + "SELECT * FROM t", status=3)
    assert printed(done) == [{"n": 1}] and 'Column "n" holds a value that does not fit INT' in done.stderr
    writing = db.table("t", "n INT", dbtable="(SELECT nextval('s') AS n) q")
    assert "read-only transaction" in each_millrace("run", "-e", writing + "SELECT * FROM t", status=1).stderr


JOB = """
import sys
from millrace.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
url, login = sys.argv[1], {"user": sys.argv[2], "password": sys.argv[3], "driver": "org.postgresql.Driver"}
spark.range(3).write.jdbc(url, "t", properties=login)
spark.range(9).write.jdbc(url, "t", "ignore", login)
known = spark.read.jdbc(url, "t", properties=login)
counts = spark.readStream.schema("id INT").json("in.json").join(known, "id").groupBy("id").count()
writer = counts.writeStream.format("jdbc").options(url=url, dbtable="counts", key="id", **login)
writer.outputMode("update").trigger(availableNow=True).start().awaitTermination()
writer = counts.writeStream.foreachBatch(lambda batch, _: batch.write.jdbc(url, "batches", "append", login))
writer.outputMode("update").trigger(availableNow=True).start().awaitTermination()
"""


def test_pyspark_reads_and_writes(tmp_path, db, monkeypatch):
    monkeypatch.setenv("MILLRACE", str(PROGRAM))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    stream(tmp_path, "", *numbered(5), {"id": 1})
    subprocess.run([sys.executable, "-c", JOB, db.url, USER, PASSWORD], cwd=tmp_path, check=True)
    for table in "counts", "batches":
        assert db.sql(f"SELECT * FROM {table} ORDER BY id").split() == ["0|1", "1|2", "2|1"]
