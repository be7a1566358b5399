"""What no recorded job can show: warnings, refusals, what Spark needs a jar for, and how often the engine starts."""

import os
import socket
import subprocess
import sys
import textwrap

import pytest
from conftest import PROGRAM, ROOT

START = """
from millrace.sql import SparkSession, functions as F
spark = SparkSession.builder.master("local[2]").getOrCreate()
def refusal(step):
    try:
        step()
    except Exception as error:
        return str(error)
"""


@pytest.fixture
def job(tmp_path):
    def run(steps):
        environment = {**os.environ, "MILLRACE": str(PROGRAM), "PYTHONPATH": str(ROOT / "python")}
        command = [sys.executable, "-c", START + textwrap.dedent(steps)]
        return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path)

    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_text("1\n2\n")
    return run


def test_a_stray_option_is_an_error_only_if_it_matters(job):
    done = job("""
        spark.read.option("delimeter", ";").csv("in")
        topic = {"kafka.bootstrap.servers": "127.0.0.1:1", "subscribe": "t"}
        kafka = lambda: spark.readStream.format("kafka").options(**topic)
        kafka().option("startingOffset", "earliest").load()
        for name in "kafka.secuirty.protocol", "sasl.mechanism", "kafka.sasl.jass.config":
            assert name in refusal(kafka().option(name, "x").load), name
        assert "would change results" in refusal(lambda: spark.read.text("in", wholetext=True))
        assert "no option" in refusal(lambda: spark.sql("CREATE TABLE t USING csv OPTIONS (path 'in', x '')"))
        writer = spark.readStream.text("in").writeStream.format("org.apache.spark.sql.cassandra")
        assert "foreachBatch(save)" in refusal(writer.start)
        assert 'Did you mean "parquet"' in refusal(writer.format("parquett").start)
        spark.read.option('a"b', "c").csv("in")
        try:
            spark.sql("SELECT 1 FROM range(1) WHERE `[A_CLASS]`")
        except Exception as error:
            assert error.getCondition() == "UNRESOLVED_COLUMN.WITH_SUGGESTION", error
        assert "uuid()" in refusal(lambda: spark.readStream.text("in").select(F.monotonically_increasing_id()))
    """)
    assert done.returncode == 0, done.stderr
    assert 'Did you mean "delimiter"?' in done.stderr and 'Did you mean "startingOffsets"?' in done.stderr


def test_a_batch_comes_again_after_its_job_is_killed(job, tmp_path):
    steps = """
        import os
        def save(batch, number):
            print(number, batch.collect(), flush=True)
            {}
        writer = spark.readStream.text("in").writeStream.foreachBatch(save).option("checkpointLocation", "checkpoint")
        query = writer.trigger(availableNow=True).start()
        query.awaitTermination()
    """
    kill = "query._process.kill(); query._process.wait(); os._exit(9)"
    first = job(steps.format("query = spark.streams.active[0]; " + kill)).stdout
    assert first == "0 [Row(value='1'), Row(value='2')]\n"
    (tmp_path / "in/b").write_text("3\n")
    assert job(steps.format("")).stdout == first + "1 [Row(value='3')]\n"


def test_a_batch_can_stop_its_query(job):
    done = job("""
        writer = spark.readStream.text("in").writeStream.foreachBatch(lambda *_: spark.streams.active[0].stop())
        writer.trigger(processingTime="100 milliseconds").start().awaitTermination()
    """)
    assert done.returncode == 0, done.stderr


def test_avro_and_protobuf_columns(job):
    done = job("""
        from millrace.sql.avro.functions import from_avro, to_avro
        from millrace.sql.protobuf.functions import from_protobuf, to_protobuf
        open("m.desc", "wb").write(bytes.fromhex("0A10220E0A014D12090A016E180120012805"))
        rows = spark.createDataFrame([(7,)], "n INT")
        rows = rows.select(to_avro("n", '"int"').alias("a"), to_protobuf(F.struct("n"), "M", "m.desc").alias("p"))
        read = from_avro("a", '"int"', {"mode": "FAILFAST"}), from_protobuf("p", "M", "m.desc").n
        print(*rows.select(F.hex("a"), F.hex("p"), *read).first())
    """)
    assert done.stdout == "0E 0807 7 7\n", done.stderr


def test_steps_share_one_engine_process(job):
    done = job("""
        import subprocess
        popen, starts = subprocess.Popen, []
        subprocess.Popen = lambda command, **more: starts.append(command[1]) or popen(command, **more)
        frame = spark.sql("SELECT 1 AS n")
        for _ in range(50):
            frame = frame.withColumn("n", frame.n + 1)
        assert "UNRESOLVED_COLUMN" in refusal(lambda: frame.select("absent"))
        print(frame.filter("n > 0").collect(), *starts)
    """)
    assert done.stdout == "[Row(n=51)] check check run\n", done.stderr


def test_importing_every_function_leaves_the_jobs_names_alone(job):
    done = job("""
        import time, uuid
        key = value = "mine"
        from millrace.sql.functions import *
        from millrace.sql.functions import spark_partition_id
        print(time.__name__, uuid.UUID.__name__, key, value, ucase.__name__, refusal(spark_partition_id)[:25])
    """)
    assert done.stdout == "time UUID mine mine ucase millrace does not support\n", done.stderr


def test_a_batch_is_written_to_kafka_and_read_back(job, kafka):
    done = job(f"""
        servers, topic = {{"kafka.bootstrap.servers": "{kafka.client["bootstrap.servers"]}"}}, "{kafka.topic()}"
        save = lambda batch, _: batch.write.format("kafka").options(topic=topic, **servers).save()
        spark.readStream.text("in").writeStream.foreachBatch(save).trigger(availableNow=True).start().awaitTermination()
        print([row.value for row in spark.read.format("kafka").options(subscribe=topic, **servers).load().collect()])
    """)
    assert done.stdout == "[b'1', b'2']\n", done.stderr


def test_a_line_of_text_is_read_once_across_runs(each_millrace, tmp_path):
    sql = f"""CREATE TABLE t (line STRING) USING text OPTIONS (path '{tmp_path}/log', pathColumn 'file');
              SELECT line FROM STREAM t WHERE file LIKE 'file:///%/log'"""
    for added, lines in ("\na\r", ["", "a"]), ("\n\nb", ["", "b"]), ("\nc\n", ["c"]):
        with open(tmp_path / "log", "a", newline="") as log:
            log.write(added)
        os.utime(tmp_path / "log", (0, 0))
        done = each_millrace("run", "-e", sql, "--available-now", "--checkpoint", tmp_path / "checkpoint")
        assert done.stdout.splitlines() == [f'{{"line":"{line}"}}' for line in lines]


def test_a_socket_with_no_server_is_named(job):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        done = job(f"""
            lines = spark.readStream.format("socket").options(host="127.0.0.1", port={port}).load()
            print(refusal(lines.writeStream.format("noop").start().awaitTermination))
        """)
    assert f'could not connect to "127.0.0.1:{port}"' in done.stdout and "Connection refused" in done.stdout


def test_pandas_has_times_in_the_zone_of_the_session(job):
    done = job("""
        import pandas as pd
        spark.conf.set("spark.sql.session.timeZone", "Asia/Kathmandu")
        noon = pd.Timestamp("2020-01-01 12:00:00")
        times = spark.createDataFrame(pd.DataFrame({"t": [noon], "utc": [noon.tz_localize("UTC")]}))
        print(*times.selectExpr("string(t)", "string(utc)").first())
        table = times.select("t", F.array(F.struct("t")).alias("nested")).toPandas()
        print(table.t[0], table.nested[0][0].t)
        def echo(key, frames, state):
            yield pd.DataFrame({"t": [key[0]], "start": [key[1].start]})
        stream = spark.readStream.text("in").selectExpr("TIMESTAMP '2020-01-01 12:00:00' AS t")
        groups = stream.groupBy("t", F.struct(F.col("t").alias("start")).alias("s"))
        keys = groups.applyInPandasWithState(echo, "t TIMESTAMP, start TIMESTAMP", "n INT", "update", "NoTimeout")
        writer = keys.selectExpr("string(t)", "string(start)").writeStream.outputMode("update")
        writer.foreachBatch(lambda batch, _: print(*batch.first())).trigger(once=True).start().awaitTermination()
    """)
    noon = "2020-01-01 12:00:00"
    assert done.stdout == f"{noon} 2020-01-01 17:45:00\n" + f"{noon} {noon}\n" * 2, done.stderr


def test_the_first_batch_does_not_wait_for_the_trigger(job):
    done = job("""
        def show(batch, number):
            print(number, *batch.collect())
            spark.streams.active[0].stop()

        counts = spark.readStream.text("in").groupBy(F.length("value")).count()
        writer = counts.writeStream.outputMode("update").foreachBatch(show)
        writer.trigger(processingTime="1 hour").start().awaitTermination()
    """)
    assert done.stdout == "0 Row(length(value)=1, count=2)\n", done.stderr


def test_a_batch_is_read_only_with_its_own_columns(each_millrace, tmp_path):
    def run(columns, statement, **expected):
        return each_millrace(
            "run", "-e", f"CREATE TABLE t {columns} USING batches OPTIONS ('path' = 'b'); {statement}", **expected
        )

    run("", "INSERT INTO t SELECT array('x') AS a")
    assert run("(a ARRAY<STRING>)", "SELECT * FROM t").stdout == '{"a":["x"]}\n'
    assert "is not a batch with the columns" in run("(a INT)", "SELECT * FROM t", status=None).stderr
    (tmp_path / "b").write_bytes((tmp_path / "b").read_bytes()[:-15])
    assert "is damaged" in run("(a ARRAY<STRING>)", "SELECT * FROM t", status=None).stderr


def test_a_batch_is_merged_into_a_delta_table(bucket, job):
    """tests/delta/merge_job.py has more, and compares with Spark."""
    done = job(f"""
        from millrace.delta import DeltaTable
        spark.sql("SELECT '1' AS value, 5 AS n").write.format("delta").save("{bucket.url}/t")
        def merge(batch, number):
            batch.createOrReplaceTempView("lines")
            batch.sparkSession.sql('''MERGE INTO delta.`{bucket.url}/t` t USING lines ON t.value = lines.value
                WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT (value) VALUES (value)''')
        spark.readStream.text("in").writeStream.foreachBatch(merge).trigger(once=True).start().awaitTermination()
        print(*map(tuple, DeltaTable.forPath(spark, "{bucket.url}/t").toDF().sort("value").collect()))
        print(refusal(lambda: spark.sql("MERGE INTO t USING s ON true WHEN MATCHED THEN DELETE")))
        print(refusal(DeltaTable.forPath(spark, "{ROOT}/tests/delta/tables/mapped").delete))
    """)
    rows, by_name, mapped = done.stdout.splitlines()
    assert rows == "('1', 6) ('2', None)" and "by its path" in by_name and "columnMapping" in mapped, done.stderr


def test_an_update_of_a_delta_table_is_computed_from_each_whole_row(job):
    done = job("""
        import deltalake, uuid
        from millrace.delta import DeltaTable
        rows = "SELECT id, '' AS u, named_struct('a', nullif(id, 1), 'b', id) AS s FROM range(3)"
        spark.sql(rows).write.format("delta").save("t")
        table = DeltaTable.forPath(spark, "t")
        texts = lambda: sorted(row.u for row in table.toDF().collect())
        for fresh in "uuid()", F.udf(lambda: str(uuid.uuid4()))():
            table.update(set={"u": fresh})
            assert len(set(texts())) == 3, texts()
        table.update("s.b < 9", {"u": "to_json(struct(*))"})
        assert all(text.startswith('{"id":%d,"u":' % n) for n, text in enumerate(texts())), texts()
        assert "twice" in refusal(lambda: table.update(set={"u": "'a'", "U": "'b'"}))
        assert "NON_DETERMINISTIC" in refusal(lambda: table.delete("rand() < 0.5"))
        deltalake.write_deltalake("t", deltalake.DeltaTable("t").to_pyarrow_table(), mode="append")
        assert "duplicate rows" in refusal(lambda: table.update(set={"u": "uuid()"}))
        generated = deltalake.Field("g", "long", metadata={"delta.generationExpression": "id + 1"})
        deltalake.DeltaTable.create("g", deltalake.Schema([deltalake.Field("id", "long"), generated]))
        assert "generatedColumns" in refusal(DeltaTable.forPath(spark, "g").delete)
    """)
    assert done.returncode == 0, done.stderr


def test_a_change_of_a_delta_table_keeps_to_a_declared_length(job):
    done = job("""
        import deltalake, pyarrow as pa
        from millrace.delta import DeltaTable
        schema = pa.schema([pa.field("v", pa.string(), metadata={"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"})])
        deltalake.write_deltalake("t", pa.table({"v": ["ab"]}, schema))
        assert "EXCEED_LIMIT_LENGTH" in refusal(lambda: DeltaTable.forPath(spark, "t").update(set={"v": "'abc'"}))
    """)
    assert done.returncode == 0, done.stderr


def test_a_format_replaces_an_earlier_foreach_batch(job):
    done = job("""
        writer = spark.readStream.text("in").withColumn("k", F.lit("a")).writeStream.foreachBatch(print).format("json")
        writer.trigger(once=True).start("out", partitionBy=["k"], checkpointLocation="checkpoint").awaitTermination()
        print(spark.read.json("out/k=a").count())
    """)
    assert done.stdout == "2\n" and "the function is not called" in done.stderr, done.stderr


def test_a_collected_float_has_its_exact_value(job):
    done = job("""print(*spark.sql("SELECT float(0.1), float('-inf'), float('3.4028235E38')").first())""")
    assert done.stdout == "0.10000000149011612 -inf 3.4028234663852886e+38\n", done.stderr
