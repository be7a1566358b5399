"""`millrace bench`, measuring pipelines whose faults are known."""

import json
from xml.etree import ElementTree

import pytest
from pipelines import Running

BRIEF = "--warm-up", "400ms", "--duration", "1s", "--timeout", "30s"


def piped(millrace, kafka, query):
    source, sink = kafka.topic(2), kafka.topic(2)
    kafka.send(source, {"id": 1}, {"id": 3})
    sql = kafka.source(source, "id BIGINT, card STRING") + kafka.sink(sink) + f"INSERT INTO sink {query}"
    Running(millrace, sql).wait_for_count(kafka, sink, 1)
    return "--brokers", kafka.address, "--input", source, "--output", sink


def test_a_sweep_as_json_then_as_a_table_and_a_plot(each_millrace, kafka, tmp_path):
    topics = piped(each_millrace, kafka, "SELECT CAST(id AS STRING) AS tie, card FROM source")
    name = "<a & 'b'>"
    flags = "--rate", "200,2000", "--field", "tie", "--name", name, "--isolation-level", "read_committed", "--json"
    lines = each_millrace("bench", *topics, *BRIEF, *flags).stdout
    runs = [json.loads(line) for line in lines.splitlines()]
    counts = [[run[field] for field in ("name", "rate", "sent", "received", "missing", "duplicates")] for run in runs]
    assert counts == [[name, 200, 200, 200, 0, 0], [name, 2000, 2000, 2000, 0, 0]]
    for run in runs:
        times = list(run["latency_ms"].values())
        assert times == sorted(times) and times[0] > 0

    (tmp_path / "runs.jsonl").write_text(lines)
    table = each_millrace("bench", "runs.jsonl", "--plot", "plot.svg").stdout.splitlines()
    assert " ".join(table[0].split()[2:]) == "p50 p90 p99 p99.9 p99.99 max broker received missing duplicates"
    assert float(table[2].removeprefix(name).split()[1]) == pytest.approx(runs[1]["latency_ms"]["p50"], 0.01, 0.01)
    labels = [element.text for element in ElementTree.parse(tmp_path / "plot.svg").iter() if element.text]
    assert [label.split("/s")[0] for label in labels if name in label] == [f"{name}, 200", f"{name}, 2000"]


def test_missing_and_duplicate_outputs_are_counted(millrace, kafka):
    query = "SELECT id FROM source WHERE id % 10 != 0 UNION ALL SELECT id FROM source WHERE id % 20 = 1"
    run = json.loads(millrace("bench", *piped(millrace, kafka, query), *BRIEF, "--timeout", "4s", "--json").stdout)
    assert (run["received"], run["missing"], run["duplicates"]) == (900, 100, 50)


def test_a_template_and_an_output_for_every_second_input(millrace, kafka, tmp_path):
    topics = piped(millrace, kafka, "SELECT id FROM source WHERE id % 2 = 1")
    (tmp_path / "payload").write_text('{"id":{{id}},"card":"{{random:7}}","n":[{{id%2}},{{id/2}}],"pad":"{{pad:3}}"}')
    flags = "--rate", 100, "--payload", "@payload", "--key", "{{random:7}}", "--every", 2, "--json"
    run = json.loads(millrace("bench", *topics, *BRIEF, *flags).stdout)
    assert (run["sent"], run["received"], run["missing"]) == (100, 50, 0)
    sent = [(message.key().decode(), json.loads(message.value())) for message in kafka.read(topics[3]) if message.key()]
    assert len(sent) == 140 and {key for key, _ in sent} == set("0123456")
    assert all(row == {**row, "card": key, "n": [row["id"] % 2, row["id"] // 2], "pad": "xxx"} for key, row in sent)


def test_it_says_when_it_could_not_keep_the_rate(millrace, kafka):
    """A million records of ten kilobytes, every second."""
    topic = kafka.topic()
    flags = "--rate", 1_000_000, "--payload", '{"id":{{id}},"pad":"{{pad:10000}}"}', "--kafka", "compression.type=lz4"
    times = "--warm-up", "0", "--duration", "50ms", "--timeout", "30s"
    done = millrace("bench", "--brokers", kafka.address, "--input", topic, "--output", topic, *flags, *times)
    assert "warning: the generator could not keep 1000000 records a second" in done.stderr
    assert done.stdout.endswith("the generator fell behind\n")


def test_no_output_is_a_failure_that_names_the_field(millrace, kafka):
    topics = piped(millrace, kafka, "SELECT id AS other FROM source")
    done = millrace("bench", *topics, *BRIEF, "--timeout", "2s", status=1)
    assert 'outputs had no id of this run in field "id"' in done.stderr
    assert f'error: no output came to topic "{topics[5]}" in time' in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rate", "10,x"], '--rate takes whole numbers from 1 to 1000000, not "x"'),
        (["--rate", "1000000", "--duration", "1h"], "one rate may send 1000000000 records at most"),
        (["--duration", "soon"], "--duration takes a duration"),
        (["--payload", "{{idd}}"], '--payload has an unknown placeholder "{{idd}}"'),
        (["--payload", "{{id}} {{id%0}}"], 'unknown placeholder "{{id%0}}"'),
        (["--key", "{{id"], '--key has an unknown placeholder "{{id"'),
        (["--payload", "{}"], "--payload needs {{id}}"),
        (["--kafka", "lingr.ms=1"], 'Did you mean "kafka.linger.ms"?'),
        (["--input", "a b"], '"a b" cannot be the name of a Kafka topic'),
        (["runs.jsonl"], 'cannot read line 2 of "runs.jsonl"'),
    ],
)
def test_wrong_usage_is_refused_before_connecting(each_millrace, tmp_path, flags, message):
    (tmp_path / "runs.jsonl").write_text('\n{"name": "a"}\n')
    topics = "--brokers", "127.0.0.1:1", "--input", "in", "--output", "out"
    assert message in each_millrace("bench", *topics, *flags, status=2).stderr
