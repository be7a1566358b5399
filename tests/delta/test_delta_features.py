"""Delta as Databricks writes it. Spark wrote tables/mapped, as "mapped_by_id" in against_spark.py."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

MAPPED = Path(__file__).parent / "tables/mapped"


def rows(done):
    return sorted(map(json.loads, done.stdout.splitlines()), key=lambda row: row["id"])


def test_deleted_rows_and_renamed_columns(each_millrace, tmp_path):
    shutil.copytree(MAPPED, tmp_path / "t")
    sql = """CREATE TABLE t USING delta OPTIONS ('path' = 't');
             CREATE TABLE history USING delta
             OPTIONS ('path' = 't', 'startingVersion' = '0', 'skipChangeCommits' = 'true');"""
    table = rows(each_millrace("run", "-e", f"{sql} SELECT id, name, gone, s, m, date FROM t"))
    assert [row["id"] for row in table] == [0, 1, 3, 4]
    assert table[0]["date"] == "2026-01-31"
    assert table[2] == {"id": 3, "name": "n3", "s": {"z": 3, "b": [{"c": 3}]}, "m": {"k": {"d": 0.75}}}
    stream = each_millrace("run", "-e", f"{sql} SELECT id, name, gone, s.z FROM STREAM history", "--available-now")
    assert rows(stream)[2] == {"id": 2, "name": "n2", "z": 2}


def test_a_column_that_was_renamed_is_not_read_as_null(millrace):
    sql = f"CREATE TABLE t (id BIGINT, `old name` STRING) USING delta OPTIONS ('path' = '{MAPPED}'); SELECT * FROM t"
    assert 'no column "old name"' in millrace("run", "-e", sql, status=1).stderr


def test_a_string_must_fit_the_length_that_spark_declared(millrace, tmp_path):
    def declared(name, kind, sql):
        return pa.field(name, kind, metadata={"__CHAR_VARCHAR_TYPE_STRING": sql})

    inner = pa.struct([("string", pa.string()), ("b", pa.list_(pa.string()))])
    fields = [declared("v", pa.string(), "varchar(2)"), declared("s", inner, "struct<string:string,b:array<char(1)>>")]
    DeltaTable.create(tmp_path / "t", pa.schema([("id", pa.int32()), *fields]))
    sql = """CREATE TABLE t USING delta OPTIONS (path 't');
        INSERT INTO t SELECT id, v, named_struct('string', 'any length', 'b', array(NULL, b)) AS s
        FROM VALUES (1, 'éé', 'x'), (2, 'abc', 'x'), (3, NULL, 'xy'), (4, 'a ', NULL), (5, 'ab ', NULL)
            AS given(id, v, b);
        SELECT id FROM t"""
    done = millrace("run", "-e", sql, status=3)
    assert rows(done) == [{"id": 1}, {"id": 4}] and "EXCEED_LIMIT_LENGTH" in done.stderr


def test_an_escape_in_the_path_is_refused_before_a_write(millrace, tmp_path):
    sql = "CREATE TABLE t USING delta OPTIONS (path 'a%20b'); INSERT INTO t SELECT 1 AS id"
    assert "has an escape" in millrace("run", "-e", sql, status=1).stderr
    assert not list(tmp_path.glob("a*b/_delta_log"))


def test_a_mapped_table_takes_no_new_column(millrace, tmp_path):
    shutil.copytree(MAPPED, tmp_path / "t")
    sql = "CREATE TABLE t USING delta OPTIONS ('path' = 't', 'mergeSchema' = 'true');"
    sql += "INSERT INTO t SELECT *, 1 AS x FROM t"
    assert "columnMapping" in millrace("run", "-e", sql, status=1).stderr


@pytest.mark.parametrize(
    ("side", "query"), [("writer", "INSERT INTO t SELECT 1L AS id"), ("reader", "SELECT * FROM t")]
)
def test_an_unknown_feature_is_refused_by_name(millrace, tmp_path, side, query):
    write_deltalake(tmp_path / "t", pa.table({"id": [1]}))
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["timeMachine"]}
    protocol |= {"minReaderVersion": 3, "readerFeatures": ["timeMachine"]} if side == "reader" else {}
    (tmp_path / f"t/_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    log = millrace("run", "-e", f"CREATE TABLE t USING delta OPTIONS ('path' = 't'); {query}", status=None).stderr
    assert "error: " in log and "timeMachine" in log and "Traceback" not in log
    assert not (tmp_path / f"t/_delta_log/{2:020}.json").exists()


def test_a_write_that_loses_to_a_change_of_metadata_is_made_again(millrace, bucket, tmp_path):
    write_deltalake(tmp_path / "t", pa.table({"id": [1]}))
    DeltaTable(tmp_path / "t").alter.set_table_description("Described at the worst moment.")
    change = f"t/_delta_log/{1:020}.json"
    for file in {*tmp_path.glob("t/**/*.*")} - {tmp_path / change}:
        bucket.put(str(file.relative_to(tmp_path)), file.read_bytes())

    def commit_first(request):
        if request.method == "PUT" and request.path.endswith(change):
            bucket.put(change, (tmp_path / change).read_bytes())

    bucket.fault = commit_first
    sql = f"CREATE TABLE t USING delta OPTIONS ('path' = '{bucket.url}/t');"
    sql += "INSERT INTO t SELECT 2L AS id; SELECT * FROM t"
    assert rows(millrace("run", "-e", sql)) == [{"id": 1}, {"id": 2}]
    assert b"worst moment" in bucket.get(change)
