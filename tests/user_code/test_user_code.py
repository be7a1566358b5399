"""Users' code in C, Python and Java: what the scripts beside this file cannot show."""

import json
import os
import subprocess

import pytest
from conftest import ROOT

HERE = ROOT / "tests/user_code"
PATHS = {"PYTHONPATH": str(HERE)}


def rows_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def numbers(directory, count):
    (directory / "in.json").write_text("".join(f'{{"id": {n}}}\n' for n in range(count)))
    return "CREATE TABLE numbers (id BIGINT) USING json OPTIONS (path 'in.json');"


def test_the_installed_library_embeds_a_pipeline_and_exports_nothing_else(tmp_path):
    subprocess.run(["make", "-s", "-C", ROOT, "install", f"PREFIX={tmp_path}"], check=True)
    environment = {**os.environ, "PKG_CONFIG_PATH": f"{tmp_path}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{tmp_path}/lib"}

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)

    flags = run("pkg-config", "--cflags", "--libs", "millrace").stdout.split()
    flags.append("-fsanitize=address")  # `make test` installs the library of the ASan build.
    assert run("cc", "-Wall", "-Werror", HERE / "embedding.c", "-o", "app", *flags).stderr == ""
    done = run(
        "./app",
        """CREATE TABLE ticks USING rate OPTIONS (rowsPerSecond '${RATE}');
           CREATE TABLE out USING foreach OPTIONS (language 'c', handler 'print_three');
           INSERT INTO out SELECT value FROM ticks""",
    )
    assert (done.returncode, done.stdout) == (0, "0\n1\n2\n")
    done = run("./app", "SELECT nothing")
    assert done.returncode == 2 and "nothing" in done.stdout
    symbols = run("nm", "-D", "--defined-only", "-j", "lib/libmillrace.so").stdout.split()
    assert symbols and all(f"{symbol}(" in (ROOT / "include/millrace.h").read_text() for symbol in symbols)


def test_a_sink_in_c_gets_every_row_and_may_refuse_one(each_millrace, tmp_path):
    sink = (
        f"CREATE TABLE out USING foreach OPTIONS (handler '{HERE}/plugin.so:printer', onFailure 'reject', retries '1');"
    )
    sql = f"{numbers(tmp_path, 100)} {sink} INSERT INTO out SELECT * FROM STREAM numbers"
    each_millrace("run", "--available-now", "-e", sql, status=3)
    assert (tmp_path / "numbers.txt").read_text().split() == [str(n) for n in range(100) if n != 13]


@pytest.mark.parametrize(
    ("returns", "source"),
    [("TABLE (x FLOAT)", "tenths(1)"), ("ARRAY<FLOAT>", "(SELECT tenths(id)[0] AS x FROM range(1))")],
)
def test_a_float_from_c_is_rounded_to_a_float_wherever_it_lies(millrace, returns, source):
    function = f"CREATE FUNCTION tenths(n BIGINT) RETURNS {returns} LANGUAGE C HANDLER '{HERE}/plugin.so:tenths';"
    done = millrace("run", "-e", f"{function} SELECT x = 0.1F AS same FROM {source}")
    assert rows_of(done) == [{"same": True}]


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        (f"RETURNS INT LANGUAGE C HANDLER '{HERE}/plugin.so:backwards'", "It gives STRING, but the SQL says INT"),
        (f"RETURNS INT LANGUAGE C HANDLER '{HERE}/plugin.so:countdown'", "It has no `scalar`"),
        (f"RETURNS INT LANGUAGE C HANDLER '{HERE}/plugin.so:absent'", "undefined symbol: absent"),
        ("RETURNS INT LANGUAGE C HANDLER 'absent.so:f'", "absent.so"),
        ("RETURNS INT LANGUAGE PYTHON HANDLER 'absent.f'", "No module named 'absent'"),
        ("RETURNS INT LANGUAGE PYTHON AS $$ return ( $$", "SyntaxError"),
        ("RETURNS INT LANGUAGE RUST HANDLER 'f'", "there is no language"),
    ],
)
def test_check_names_what_is_wrong_with_a_handler(each_millrace, definition, cause):
    done = each_millrace("check", "-e", f"CREATE FUNCTION f(text STRING) {definition}; SELECT f('a')", status=2)
    assert cause in done.stderr


@pytest.mark.parametrize("options", ["", "OPTIONS (batch 'pandas')"])
def test_an_exception_rejects_its_row_alone_with_the_traceback(each_millrace, tmp_path, options):
    body = "return 10 // (n - 500)" if not options else "return n.map(lambda each: 10 // (int(each) - 500))"
    function = f"CREATE FUNCTION f(n BIGINT) RETURNS BIGINT LANGUAGE PYTHON {options} AS $$ {body} $$;"
    sql = f"{numbers(tmp_path, 5000)} {function} SELECT id, f(id) AS r FROM STREAM numbers"
    done = each_millrace("run", "--available-now", "--checkpoint=c", "-e", sql, status=3)
    assert rows_of(done) == [{"id": n, "r": 10 // (n - 500)} for n in range(5000) if n != 500]
    [rejected] = map(json.loads, (tmp_path / "c/rejected.jsonl").read_text().splitlines())
    assert "ZeroDivisionError" in rejected["error"] and "Traceback" in rejected["error"]


@pytest.mark.parametrize("result", ["'text'", "2**31", "[1]", "object()"])
def test_a_result_that_does_not_fit_is_rejected(each_millrace, result):
    sql = f"CREATE FUNCTION f() RETURNS INT LANGUAGE PYTHON AS $$ return {result} $$; SELECT f()"
    assert each_millrace("run", "-e", sql, status=3).stdout == ""


@pytest.mark.parametrize("memory", ["1GB", "0"])
def test_an_asynchronous_processor_gets_rows_together_and_in_order(each_millrace, tmp_path, memory):
    sql = f"""{numbers(tmp_path, 5000)}
        CREATE FUNCTION f(t TABLE) RETURNS TABLE (id BIGINT, number BIGINT, together INT)
        LANGUAGE PYTHON HANDLER 'handlers.Sequence';
        SELECT * FROM f(TABLE(SELECT * FROM STREAM numbers) PARTITION BY id % 7)"""
    rows = rows_of(each_millrace("run", "--available-now", f"--set=state.memory={memory}", "-e", sql, env=PATHS))
    assert sorted((row["id"], row["number"]) for row in rows) == [(n, n // 7) for n in range(5000)]
    assert max(row["together"] for row in rows) > 1


def test_a_function_in_java_runs_from_a_jar(each_millrace, tmp_path):
    """The interface is declared here as Spark declares it, and is left out of the jar, as users leave it out."""
    (tmp_path / "UDF2.java").write_text("""package org.apache.spark.sql.api.java;
        public interface UDF2<A, B, R> extends java.io.Serializable { R call(A a, B b) throws Exception; }""")
    (tmp_path / "Times.java").write_text("""
        public class Times implements org.apache.spark.sql.api.java.UDF2<String, Integer, String> {
            public String call(String text, Integer count) { return text == null ? null : text.repeat(count); }
        }""")
    subprocess.run("javac -d . *.java && jar cf times.jar Times.class", shell=True, cwd=tmp_path, check=True)
    sql = """CREATE FUNCTION times AS 'Times' USING JAR 'times.jar';
             SELECT times(text, n) AS t FROM VALUES ('é', 2), (NULL, 1), ('x', -1), ('ab', 1) AS v(text, n)"""
    done = each_millrace("run", "-e", sql, status=3)
    assert rows_of(done) == [{"t": "éé"}, {}, {"t": "ab"}]
    assert "IllegalArgumentException" in done.stderr
