"""Paths that are URIs, and who may read a checkpoint."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

COUNT = "CREATE TABLE t (k STRING) USING json OPTIONS ('path' = '-'); SELECT k, count(*) AS n FROM STREAM t GROUP BY k"
ROW = '{"k":"a"}\n'


def table(connector, option, value):
    return ["check", "-e", f"CREATE TABLE t (a INT) USING {connector} OPTIONS ('{option}' = '{value}'); SELECT 1"]


@pytest.mark.parametrize("uri", ["s3://id:hunter2@bucket/a", "dbfs:/a", "file://host/a", "file:a"])
@pytest.mark.parametrize(
    "command",
    [
        lambda uri: ["run", "-e", COUNT, "--checkpoint", uri],
        lambda uri: ["run", "-e", COUNT, "--progress", uri],
        lambda uri: ["check", "-e", COUNT, "--checkpoint", uri],
        lambda uri: ["state", uri, "list"],
        lambda uri: ["run", uri],
        lambda uri: table("csv", "path", uri),
        lambda uri: table("delta", "path", uri),
        lambda uri: table("kafka", "avroSchemaUrl", uri),
        lambda uri: table("kafka", "kafka.ssl.truststore.location", uri),
        lambda uri: ["check", "-e", f"CREATE FUNCTION f(a INT) RETURNS INT LANGUAGE C HANDLER '{uri}.so:f'"],
        lambda uri: ["check", "-e", f"CREATE FUNCTION f AS 'F' USING JAR '{uri}.jar'"],
    ],
)
def test_a_uri_that_is_not_a_local_file_is_refused(millrace, tmp_path, command, uri):
    log = millrace(*command(uri), status=2).stderr
    assert f'"{uri.split(":")[0]}:" URI' in log
    assert "hunter2" not in log
    assert not list(tmp_path.iterdir())


def test_file_uris_name_the_same_place(each_millrace, tmp_path):
    for number, prefix in enumerate(["", "file:", "file://", "FILE://localhost"], 1):
        done = each_millrace("run", "-e", COUNT, "--checkpoint", f"{prefix}{tmp_path}/ck", stdin=ROW)
        assert done.stdout == f'{{"k":"a","n":{number}}}\n'
    sink = f"CREATE TABLE o (a INT) USING json OPTIONS ('path' = 'file:{tmp_path}/at:noon');"
    each_millrace("run", "-e", sink + "INSERT INTO o SELECT 1")
    source = "CREATE TABLE o (a INT) USING json OPTIONS ('path' = 'at:noon');"
    assert each_millrace("run", "-e", source + "SELECT * FROM o").stdout == '{"a":1}\n'
    assert sorted(path.name for path in tmp_path.iterdir()) == ["at:noon", "ck"]


def test_a_checkpoint_in_a_directory_named_file_is_not_passed_over(millrace, tmp_path):
    millrace("run", "-e", COUNT, "--checkpoint", f"./file:{tmp_path}/ck", stdin=ROW)
    assert "could mean" in millrace("run", "-e", COUNT, "--checkpoint", f"file:{tmp_path}/ck", status=2).stderr


RECURSIVE = ", recursiveFileLookup 'true'"


def copying(source, sink="out"):
    return f"""CREATE TABLE t (k STRING) USING json OPTIONS (path {source});
        CREATE TABLE o USING json OPTIONS (path '{sink}'); INSERT INTO o SELECT * FROM STREAM t"""


@pytest.mark.parametrize(
    ("sql", "flags", "says"),
    [
        (copying("'in'"), ["--checkpoint", "./in/"], "own checkpoint"),
        (copying("'link'" + RECURSIVE), ["--checkpoint", "in/new/ck"], "own checkpoint"),
        (copying("'in/*'"), ["--checkpoint", "link/ck"], "own checkpoint"),
        (copying("'in/*.jsonl'"), ["--checkpoint", "in"], "own checkpoint"),
        (copying("'s3a://b/in'"), ["--checkpoint", "s3://b/in/"], "own checkpoint"),
        (copying("'s3://b'" + RECURSIVE).replace("json", "parquet"), ["--checkpoint", "s3://b/ck"], "own checkpoint"),
        (copying("'in'"), ["--progress", "in/progress.json"], "own progress"),
        (copying("'xdg'" + RECURSIVE), [], "own rejected records"),
        (copying("'in'", "link"), [], 'feeds to table "o"'),
        (copying("'s3://b/in'" + RECURSIVE, "s3://b/in/out"), [], 'feeds to table "o"'),
    ],
)
def test_a_source_does_not_read_the_pipelines_own_files(millrace, tmp_path, sql, flags, says):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to("in")
    env = {"XDG_STATE_HOME": str(tmp_path / "xdg"), "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    env |= {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    assert says in millrace("run", "--available-now", "-e", sql, *flags, status=2, env=env).stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in", "link"]


@pytest.mark.parametrize(
    ("source", "checkpoint"),
    [("'in'", "in/ck"), ("'in'" + RECURSIVE, "in/_ck"), ("'in/*.json'", "in"), ("'in'", "in2"), ("'in'", ".")],
)
def test_own_files_that_a_source_passes_over_may_lie_in_its_directory(millrace, tmp_path, source, checkpoint):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.json").write_text(ROW)
    millrace("run", "--available-now", "-e", copying(source, "in/_out"), "--checkpoint", checkpoint)
    assert [part.read_text() for part in tmp_path.glob("in/_out/*")] == [ROW]


def test_a_device_may_be_both_read_and_written(millrace):
    millrace("run", "--available-now", "-e", copying("'/dev/null'", "-"), "--progress", "/dev/null")


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def is_shared(path):
    return bool(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))


@pytest.mark.usefixtures("usual_umask")
@pytest.mark.parametrize("checkpoint", ["state", "new/state"])
def test_only_its_owner_can_read_a_checkpoint(each_millrace, tmp_path, checkpoint):
    shutil.copytree(Path(__file__).parents[1] / "checkpoints/format-1", tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "later.json", tmp_path / "in")
    each_millrace("run", "pipeline.sql", "--available-now", "--checkpoint", checkpoint, "--set", "state.memory=0")
    held = [tmp_path / checkpoint, *(tmp_path / checkpoint).rglob("*")]
    assert {"CURRENT", "manifest", "output"} <= {path.name for path in held}
    assert [path for path in held if is_shared(path)] == []
    published = [tmp_path / "out", *(tmp_path / "out").glob("part*"), (tmp_path / checkpoint).parent]
    assert len(published) > 2
    assert all(is_shared(path) for path in published if path != tmp_path)


@pytest.mark.usefixtures("usual_umask")
def test_a_directory_that_holds_other_things_keeps_their_modes(millrace, tmp_path):
    theirs = tmp_path / "ck/output/report.txt"
    theirs.parent.mkdir(parents=True)
    theirs.touch()
    millrace("run", "-e", COUNT, "--checkpoint", "ck", stdin=ROW)
    assert all(map(is_shared, [theirs, theirs.parent, tmp_path / "ck"]))
    assert not is_shared(tmp_path / "ck/manifest")


def test_pyspark_takes_file_uris_and_refuses_others(millrace, tmp_path):
    job = f"""
from millrace.errors import AnalysisException
from millrace.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
rows = spark.read.json("file:{tmp_path}/in")
stream = spark.readStream.schema(rows.schema).json("file://{tmp_path}/in").writeStream.trigger(availableNow=True)
stream.start("file:{tmp_path}/out", "json", checkpointLocation="file:{tmp_path}/ck").awaitTermination()
for wrong in (lambda: rows.write.json("file:{tmp_path}/out"), lambda: stream.start(checkpointLocation="dbfs:/ck")):
    try:
        wrong()
    except AnalysisException as error:
        print(error)
"""
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.json").write_text(ROW)
    env = {**os.environ, "MILLRACE": millrace.path, "PYTHONPATH": str(Path(__file__).parents[2] / "python")}
    exists, remote = subprocess.check_output([sys.executable, "-c", job], cwd=tmp_path, env=env, text=True).splitlines()
    assert "PATH_ALREADY_EXISTS" in exists
    assert '"dbfs:" URI' in remote
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ck", "in", "out"]
