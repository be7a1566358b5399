"""Directories and files as Spark leaves them. The log's layout and the INT96 values are those of Spark 4.1."""

import json
import struct
import subprocess
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake
from pipelines import ids, printed


def table(kind, path="out", columns="(id INT, k STRING)"):
    return f"CREATE TABLE t {columns} USING {kind} OPTIONS ('path' = '{path}', 'partitionBy' = 'k');"


def add_part(directory, kind, n, key="a b%3A"):
    path = directory / f"out/k={key}/part-{n}.{kind}"
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "parquet":
        pa.parquet.write_table(pa.table({"id": [n]}), path)
    else:
        path.write_text(f"{n}\n" if kind == "csv" else f'{{"id": {n}}}\n')
    return path


def commit(directory, batch, *parts):
    """Spark wrote them before the directory was moved here."""
    log = directory / "out/_spark_metadata"
    log.mkdir(parents=True, exist_ok=True)
    paths = (quote(f"/else where/{part.relative_to(directory)}", safe="/=") for part in parts)
    entries = (json.dumps({"path": f"file://{path}", "isDir": False, "action": "add"}) for path in paths)
    (log / ".pending").write_text("\n".join(["v1", *entries]))
    (log / ".pending").rename(log / batch)


@pytest.mark.parametrize("kind", ["json", "csv", "parquet"])
def test_only_what_spark_committed_is_read(each_millrace, tmp_path, kind):
    parts = [add_part(tmp_path, kind, n) for n in range(5)]
    add_part(tmp_path, kind, 1, key="other")
    commit(tmp_path, "0", parts[0])
    commit(tmp_path, "1.compact", parts[1])
    commit(tmp_path, "2", parts[2])
    select = table(kind) + "SELECT * FROM t"
    assert printed(each_millrace("run", "-e", select)) == [{"id": n, "k": "a b:"} for n in (1, 2)]
    partition = table(kind, "out/k=a b%3A") + "SELECT * FROM t"
    assert ids(printed(each_millrace("run", "-e", partition))) == [1, 2]
    stream = each_millrace.start("run", "-e", table(kind) + "SELECT id FROM STREAM t", stdout=subprocess.PIPE)
    assert [json.loads(stream.stdout.readline())["id"] for _ in range(2)] == [1, 2]
    commit(tmp_path, "3.compact", parts[1], parts[2], parts[4])
    assert json.loads(stream.stdout.readline()) == {"id": 4}
    stream.terminate()
    assert (stream.stdout.read(), stream.wait(60)) == (b"", 0)
    parts[4].unlink()
    assert "which is missing" in each_millrace("run", "-e", select, status=1).stderr
    (tmp_path / "out/_spark_metadata/4").write_text('v1\n{"path": "file:')
    assert "damaged" in each_millrace("run", "-e", select, status=1).stderr


@pytest.mark.parametrize("kind", ["json", "csv", "parquet", "delta"])
def test_rows_are_not_written_where_spark_would_miss_them(millrace, tmp_path, kind):
    commit(tmp_path, "0")
    sink = f"CREATE TABLE t (id BIGINT) USING {kind} OPTIONS ('path' = 'out'); CREATE TABLE r USING rate;"
    for rows in "VALUES (1)", "SELECT value FROM r":
        assert "_spark_metadata" in millrace("run", "-e", f"{sink} INSERT INTO t {rows}", status=1).stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["_spark_metadata"]


def test_a_delta_table_is_not_taken_for_parquet(millrace, tmp_path):
    write_deltalake(tmp_path / "out", pa.table({"id": [1], "k": ["a"]}))
    for statement in "SELECT * FROM t", "INSERT INTO t VALUES (1, 'a')":
        assert "USING delta" in millrace("run", "-e", table("parquet") + statement, status=1).stderr


DAY_US, JULIAN_1970 = 86400 * 10**6, 2440588
TIMES_US = [0, 253402300799999999, 9089380393200000123, 105201161 * DAY_US, -(2**61), -3000000 * DAY_US]


def as_int96(micros):
    """Java's sum overflows, and its division rounds toward zero."""
    julian = (micros + JULIAN_1970 * DAY_US + 2**63) % 2**64 - 2**63
    days, rest = divmod(abs(julian), DAY_US)
    sign = -1 if julian < 0 else 1
    return struct.pack("<qi", sign * rest * 1000, sign * days)


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_an_int96_time_does_not_wrap(millrace, tmp_path, kind):
    stand_ins = [10**15 + n for n in range(len(TIMES_US))]
    times = pa.array([*stand_ins, None], pa.timestamp("us", "UTC"))
    lists = pa.ListArray.from_arrays(range(len(times) + 1), times)
    rows = pa.table({"a": times, "b": pa.StructArray.from_arrays([lists], ["c"])})
    write_deltalake(tmp_path / "out", rows, configuration={"delta.dataSkippingNumIndexedCols": "0"})
    [file] = map(tmp_path.joinpath, DeltaTable(tmp_path / "out").file_uris())
    size = file.stat().st_size
    options = {"compression": "none", "use_dictionary": False, "store_schema": False, "row_group_size": 4}
    pa.parquet.write_table(rows, file, use_deprecated_int96_timestamps=True, **options)
    data = file.read_bytes()
    for stand_in, micros in zip(stand_ins, TIMES_US, strict=True):
        data = data.replace(as_int96(stand_in), as_int96(micros))
    file.write_bytes(data)
    [log] = (tmp_path / "out/_delta_log").glob("*.json")
    log.write_text(log.read_text().replace(f'"size":{size}', f'"size":{len(data)}'))
    sql = f"CREATE TABLE t USING {kind} OPTIONS ('path' = '{'out' if kind == 'delta' else file}');"
    done = millrace("run", "-e", sql + "SELECT unix_micros(a) AS a, unix_micros(b.c[0]) AS c FROM t")
    assert printed(done) == [*({"a": micros, "c": micros} for micros in TIMES_US), {}]
