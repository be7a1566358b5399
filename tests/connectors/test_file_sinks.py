"""Streams into files, and Parquet and Delta both ways, checked with pyarrow and deltalake."""

import datetime as dt
import json
import random
import shutil
import subprocess
import sys
import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake
from pipelines import Running, ids, printed, run

SOURCE = """CREATE TABLE orders (id INT, shop STRING)
            USING csv OPTIONS ('path' = 'in', 'header' = 'true', 'maxFilesPerTrigger' = '1');"""
EVERY_TYPE = """SELECT true AS a, 1Y AS b, 2L AS c, 1.5D AS d, 12.30 AS e, 'é' AS f, X'00ff' AS g,
    DATE'2024-02-29' AS h, TIMESTAMP'2024-01-01 12:00:00.000001' AS i, array(1, NULL) AS j, map('k', 1.5) AS k,
    named_struct('x', array('y')) AS l, CAST(NULL AS INT) AS m"""


def table(kind, name="out", columns="", **options):
    listed = "".join(f", '{option}' = '{value}'" for option, value in options.items())
    return f"CREATE TABLE {name} {columns} USING {kind} OPTIONS ('path' = 'out'{listed});"


def copy(kind, **options):
    header = {"header": "true"} if kind == "csv" else {}
    return SOURCE + table(kind, **header, **options) + "INSERT INTO out SELECT * FROM STREAM orders"


def add_file(directory, number, rows=1000):
    (directory / "in").mkdir(exist_ok=True)
    lines = "".join(f"{each},shop{each % 3}\n" for each in range(number * rows, (number + 1) * rows))
    (directory / "in/.pending").write_text("id,shop\n" + lines)
    (directory / "in/.pending").rename(directory / f"in/{number}.csv")


def stored(directory, kind):
    path = directory / "out"
    if kind == "delta":
        exists = DeltaTable.is_deltatable(str(path))
        return DeltaTable(path).to_pyarrow_dataset().to_table().to_pylist() if exists else []
    return pa.dataset.dataset(path, format=kind, partitioning="hive").to_table().to_pylist() if path.exists() else []


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "delta"])
def test_five_files_are_written_once(each_millrace, tmp_path, kind):
    for number in range(5):
        add_file(tmp_path, number)
    assert "wrote 5000 rows" in run(each_millrace, copy(kind), "--checkpoint", "state").stderr
    assert "read 0 records, wrote 0 rows" in run(each_millrace, copy(kind), "--checkpoint", "state").stderr
    assert ids(stored(tmp_path, kind)) == list(range(5000))


@pytest.mark.parametrize("kind", ["json", "parquet", "delta"])
def test_kills_lose_and_repeat_nothing(millrace, tmp_path, kind):
    rng, sql, files = random.Random(9), copy(kind, partitionBy="shop"), 0
    for _ in range(6):
        add_file(tmp_path, files, 50)
        files += 1
        before = len(list(tmp_path.glob("out/*/part-*")))
        pipeline = Running(millrace, sql, "--set", "checkpoint.interval=5ms")
        pipeline.wait_for(lambda before=before: len(list(tmp_path.glob("out/*/part-*"))) > before)
        for _ in range(rng.randrange(1, 12)):
            add_file(tmp_path, files, 50)
            files += 1
            time.sleep(rng.random() / 100)
        pipeline.kill()
        seen = ids(stored(tmp_path, kind))
        assert len(seen) == len(set(seen))
    run(millrace, sql, "--checkpoint", "state")
    rows = stored(tmp_path, kind)
    assert ids(rows) == list(range(files * 50)) and all(row["shop"] == f"shop{row['id'] % 3}" for row in rows)


@pytest.mark.parametrize("kind", ["json", "parquet", "delta"])
def test_an_older_copy_of_the_checkpoint_is_refused(millrace, tmp_path, kind):
    sql = copy(kind, partitionBy="shop")
    add_file(tmp_path, 0, 1)
    run(millrace, sql, "--checkpoint", "state")
    shutil.copytree(tmp_path / "state", tmp_path / "backup")
    add_file(tmp_path, 1, 1)
    run(millrace, sql, "--checkpoint", "state")
    add_file(tmp_path, 2, 1)
    assert "output that this checkpoint lacks" in run(millrace, sql, "--checkpoint", "backup", status=1).stderr
    assert ids(stored(tmp_path, kind)) == [0, 1]


def test_unpublished_output_that_was_deleted_is_missed(millrace, tmp_path):
    sql = copy("json", partitionBy="shop")
    add_file(tmp_path, 0, 1)
    run(millrace, sql, "--checkpoint", "state")
    shutil.rmtree(tmp_path / "state/output")
    (tmp_path / "out/shop=shop1").write_text("in the way")
    add_file(tmp_path, 1, 1)
    assert "shop=shop1" in run(millrace, sql, "--checkpoint", "state", status=1).stderr
    (tmp_path / "out/shop=shop1").unlink()
    shutil.rmtree(tmp_path / "state/output")
    for _ in range(2):
        assert "has lost its directory" in run(millrace, sql, "--checkpoint", "state", status=1).stderr


@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_a_partition_value_stays_a_name(millrace, tmp_path, kind):
    values = "VALUES (1, '../../x'), (2, 'a=b/c %41'), (3, NULL)"
    millrace(
        "run", "-e", table(kind, columns="(id INT, shop STRING)", partitionBy="shop") + f"INSERT INTO out {values}"
    )
    assert [each.name for each in tmp_path.iterdir()] == ["out"] and len(list(tmp_path.glob("out/shop=*/part-*"))) == 3
    done = millrace(
        "run", "-e", table(kind, columns="(id INT, shop STRING)", partitionBy="shop") + "SELECT * FROM out ORDER BY id"
    )
    assert [row.get("shop") for row in printed(done)] == ["../../x", "a=b/c %41", None]


def test_parquet_partitioned_by_a_time_is_read_back(millrace):
    start = "SET TIME ZONE 'Europe/Paris';" + table("parquet", partitionBy="t")
    millrace("run", "-e", start + "INSERT INTO out SELECT 1 AS id, TIMESTAMP'2024-01-01 12:00:00.5' AS t")
    done = millrace("run", "-e", start + "SELECT * FROM out")
    assert printed(done) == [{"id": 1, "t": "2024-01-01T12:00:00.500+01:00"}]


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_every_type_goes_out_and_comes_back(millrace, tmp_path, kind):
    millrace("run", "-e", table(kind) + "INSERT INTO out " + EVERY_TYPE)
    [row] = stored(tmp_path, kind)
    moment = dt.datetime(2024, 1, 1, 12, 0, 0, 1, dt.UTC)
    assert (row["e"], row["g"], row["i"], row["l"]) == (Decimal("12.30"), b"\0\xff", moment, {"x": ["y"]})
    assert millrace("run", "-e", table(kind) + "SELECT * FROM out").stdout == millrace("run", "-e", EVERY_TYPE).stdout


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_a_stream_reads_what_is_added_once(each_millrace, tmp_path, kind):
    def add(number):
        rows = pa.table({"ID": range(number * 10, number * 10 + 10)})
        if kind == "delta":
            write_deltalake(tmp_path / "out", rows, mode="append")
        else:
            pa.parquet.write_to_dataset(rows, tmp_path / "out")

    sql = table(kind, columns="(id BIGINT)") + "SELECT id FROM STREAM out"
    add(0)
    with each_millrace.start("run", "--checkpoint", "state", "-e", sql, stdout=subprocess.PIPE) as process:
        for number in range(2):
            assert ids(json.loads(process.stdout.readline()) for _ in range(10))[0] == number * 10
            number or add(1)
        process.terminate()
    assert process.returncode == 0
    add(2)
    assert ids(printed(run(each_millrace, sql, "--checkpoint", "state"))) == list(range(20, 30))


def test_a_delta_stream_stops_at_changed_rows(millrace, tmp_path):
    write_deltalake(tmp_path / "out", pa.table({"id": [1, 2]}))
    run(millrace, table("delta") + "SELECT * FROM STREAM out", "--checkpoint", "state")
    DeltaTable(tmp_path / "out").delete("id = 1")
    done = run(millrace, table("delta") + "SELECT * FROM STREAM out", "--checkpoint", "state", status=1)
    assert "skipChangeCommits" in done.stderr


def test_a_delta_stream_refuses_a_table_that_was_made_again(millrace, tmp_path):
    for path in "out", "again":
        write_deltalake(tmp_path / path, pa.table({"id": [1]}))
    sql = table("delta", columns="(id INT)") + "SELECT * FROM STREAM out"
    assert printed(run(millrace, sql, "--checkpoint", "state")) == [{"id": 1}]
    assert printed(run(millrace, sql.replace("'out'", f"'{tmp_path}/out'"), "--checkpoint", "state")) == []
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "again").rename(tmp_path / "out")
    assert "holds another table" in run(millrace, sql, "--checkpoint", "state", status=1).stderr


def test_a_parquet_value_that_does_not_fit_costs_its_row(each_millrace, tmp_path):
    prices = pa.array(map(Decimal, ["1.005", "0", "-9.999"]), pa.decimal128(4, 3))
    pa.parquet.write_table(pa.table({"id": [1, 2**40, 3], "price": prices}), tmp_path / "out")
    sql = table("parquet", columns="(id INT, price DECIMAL(10,2))") + "SELECT * FROM out"
    done = each_millrace("run", "-e", sql, status=3)
    assert printed(done) == [{"id": 1, "price": 1.01}, {"id": 3, "price": -10}]
    assert "out, row 2" in done.stderr and 'Column "id"' in done.stderr and str(2**40) not in done.stderr
    assert 'in "out", column "id"' in each_millrace("run", "-e", sql.replace("INT", "DATE"), status=1).stderr


def test_a_parquet_stream_knows_its_files_and_says_what_it_passes_over(millrace, tmp_path):
    def read(path, **options):
        sql = table("parquet", columns="(id INT)", **options).replace("'out'", f"'{path}'")
        return run(millrace, sql + "SELECT * FROM STREAM out", "--checkpoint", "state")

    (tmp_path / "out/below").mkdir(parents=True)
    for name, number in ("a", 1), ("below/b", 2):
        pa.parquet.write_table(pa.table({"id": [number]}), tmp_path / f"out/{name}.parquet")
    assert ids(printed(read("out/*.parquet"))) == [1]
    pa.parquet.write_table(pa.table({"id": [3]}), tmp_path / "out/a.parquet")
    done = read(tmp_path / "out")
    assert ids(printed(done)) == [3] and "has been replaced" in done.stderr and 'below" is passed over' in done.stderr
    (tmp_path / "out/a.parquet").rename(tmp_path / "out/c.parquet")
    assert ids(printed(read("out", recursiveFileLookup="true"))) == [2]


def test_rows_that_a_delta_table_refuses_are_rejected(each_millrace, tmp_path):
    schema = pa.schema([pa.field("id", pa.int8(), nullable=False), ("shop", pa.string())])
    DeltaTable.create(tmp_path / "out", schema).alter.add_constraint({"known": "shop <> 'hunter2'"})
    (tmp_path / "in").write_text("id,shop\n1,a\n,b\n3,hunter2\n400,d\n5,e\n")
    log = run(each_millrace, copy("delta"), "--checkpoint", "state", status=3).stderr
    assert "is NOT NULL" in log and "constraint `known`" in log and "hunter2" not in log
    assert ids(stored(tmp_path, "delta")) == [1, 5]
    assert len((tmp_path / "state/rejected.jsonl").read_text().splitlines()) == 3


def test_a_delta_table_judges_nested_values_and_each_kind_of_check(millrace, tmp_path):
    positive = {"delta.invariants": '{"expression": {"expression": "id > 0"}}'}
    columns = [
        pa.field("id", pa.int32(), metadata=positive),
        pa.field("Next", pa.int32(), metadata={"delta.generationExpression": "id + 1"}),
        ("s", pa.struct([("l", pa.list_(pa.int8()))])),
        ("m", pa.map_(pa.string(), pa.int8())),
        ("price", pa.decimal128(3, 1)),
        ("ts", pa.timestamp("us", "UTC")),
    ]
    created = DeltaTable.create(tmp_path / "out", pa.schema(columns), partition_by=["Next"])
    created.alter.add_constraint({"cheap": "price < 50"})
    rows = "(1,2,1,1,1.25), (0,1,1,1,1), (3,9,1,1,1), (4,5,400,1,1), (5,6,1,400,1), (6,7,1,1,100), (7,8,1,1,49.96), "
    query = f"""INSERT INTO out SELECT id, n AS Next, named_struct('l', array(1, a)) AS s, map('k', b) AS m,
        string(price) AS price, TIMESTAMP'2024-01-01' AS ts
        FROM VALUES {rows} (8,9,1,1,NULL), (9,10,NULL,NULL,2) AS v(id, n, a, b, price)"""
    log = millrace("run", "-e", table("delta", partitionBy="Next") + query, status=3).stderr
    assert ids(stored(tmp_path, "delta")) == [1, 9] and "invariant on `id`" in log


def test_a_column_that_a_delta_table_lacks_is_refused_before_any_row_is_read(millrace, tmp_path):
    write_deltalake(tmp_path / "out", pa.table({"id": [1], "shop": ["a"]}))
    add_file(tmp_path, 0, 1)
    wider = copy("delta").replace("*", "*, 1 AS extra")
    assert "mergeSchema" in run(millrace, wider, "--checkpoint", "state", status=1).stderr
    run(millrace, copy("delta"), "--checkpoint", "state")
    assert ids(stored(tmp_path, "delta")) == [0, 1]


def test_a_file_that_is_not_parquet_is_named(millrace, tmp_path):
    (tmp_path / "out").write_text("id\n1\n")
    done = millrace("run", "-e", table("parquet", columns="(id INT)") + "SELECT * FROM out", status=1)
    assert '"out" cannot be read as Parquet: Parquet file size is 5 bytes' in done.stderr


def test_a_missing_package_is_one_line(millrace, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    bare = {"MILLRACE_PYTHON": str(tmp_path / "bare/bin/python")}
    [line] = millrace("run", "-e", table("delta") + "INSERT INTO out SELECT 1", env=bare, status=1).stderr.splitlines()
    assert "pip install" in line
