"""Files as tables, as streams and as sinks."""

import gzip
import json
import os
import subprocess
from contextlib import suppress

import pytest
from pipelines import Running

COLUMNS = "id INT, full_name STRING, day DATE"
CLEAN = 'id,full_name,day\n1,"Ng, Zoë",2024-01-31\n2,Bo,\n'
ROWS = [{"id": 1, "full_name": "Ng, Zoë", "day": "2024-01-31"}, {"id": 2, "full_name": "Bo"}]
HEADER = ", 'header' = 'true'"


def table(path, using="json", columns="id INT", options="", name="t"):
    return f"CREATE TABLE {name} ({columns}) USING {using} OPTIONS ('path' = '{path}' {options});"


def rows_of(text):
    return [json.loads(line) for line in text.splitlines()]


def ids_of(done):
    return [row["id"] for row in rows_of(done.stdout)]


def put(path, *ids):
    """Make a file of JSON lines appear all at once."""
    path.parent.mkdir(exist_ok=True)
    pending = path.with_name(".pending")
    pending.write_text("".join(f'{{"id": {n}}}\n' for n in ids))
    pending.rename(path)


def read(millrace, content, using="csv", options=HEADER, status=0, name="data"):
    (millrace.directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return millrace("run", "-e", table(name, using, COLUMNS, options) + "SELECT * FROM t", status=status)


SAVED_CSV = {
    "clean": (CLEAN, HEADER),
    "byte order mark": ("\ufeff" + CLEAN, HEADER),
    "CRLF": (CLEAN.replace("\n", "\r\n"), HEADER),
    "CR": (CLEAN.replace("\n", "\r"), HEADER),
    "UTF-16": (CLEAN.encode("utf-16"), HEADER),
    "Latin-1": (CLEAN.encode("latin-1"), HEADER + ", 'encoding' = 'ISO-8859-1'"),
    "no last line end": (CLEAN.strip(), HEADER),
    "empty rows": (CLEAN.replace("\n", "\n\n,,\n"), HEADER),
    "title": ("Customers,,\nJanuary\n\n" + CLEAN, HEADER),
    "title as wide as the table": ("Customers,Q1,North\n" + CLEAN, HEADER),
    "separator at the end of each line": (CLEAN.replace("\n", ",\n"), HEADER),
    "header spelling": (CLEAN.replace("id,full_name", "ID, Full Name"), HEADER),
    "other order, extra column": ('day,x,id,full_name\n2024-01-31,x,1,"Ng, Zoë"\n,x,2,Bo\n', HEADER),
    "space after commas": ('id, full_name, day\n1, "Ng, Zoë", 2024-01-31\n2, Bo, \n', HEADER),
    "header repeated": (CLEAN.replace("2,Bo", "id,full_name,day\n2,Bo"), HEADER),
    "header not announced": (CLEAN, ""),
    "no header": (CLEAN.split("\n", 1)[1], ""),
    "other names": (CLEAN.replace("id,full_name,day", "a,b,c"), HEADER + ", 'enforceSchema' = 'true'"),
    "semicolons": ('"id";full_name;day\n1;Ng, Zoë;2024-01-31\n;;\n2;"Bo";\n', HEADER),
    "bars, not announced": ("day|id|full_name\n2024-01-31|1|Ng, Zoë\n|2|Bo\n", ""),
    "tabs below a title": ("Customers\t\t\nid\tfull_name\tday\n1\tNg, Zoë\t2024-01-31\n2\tBo\t\n", ""),
    "Excel's separator line": ("sep=;\n1;Ng, Zoë;2024-01-31\n2;Bo;\n", ""),
    "tabs": ("id\tfull_name\tday\n1\tNg, Zoë\t2024-01-31\n2\tBo\t\n", HEADER + r", 'sep' = '\t'"),
    "date format": (CLEAN.replace("2024-01-31", "31/01/2024"), HEADER + ", 'dateFormat' = 'dd/MM/yyyy'"),
}


@pytest.mark.parametrize(("content", "options"), SAVED_CSV.values(), ids=SAVED_CSV)
def test_csv_as_people_save_it(millrace, content, options):
    assert rows_of(read(millrace, content, options=options).stdout) == ROWS


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        ("a,b,c\n1,Bo,\n", 1, "'enforceSchema' = 'true'"),
        (CLEAN + '3,"a \\"b\\"",\n', 3, r"'escape' = '\\'"),
        ("full_name,id\nBo,1\n", 1, 'It has no column "day"'),
        ("id,id,full_name,day\n1,2,Bo,\n", 1, 'column "id" more than once'),
        ("1,Bo,2024-01-31\n", 1, "'header' = 'false'"),
        (b"PK\3\4", 1, "workbook"),
        (CLEAN.encode("latin-1"), 3, "not UTF-8"),
        (CLEAN.replace("2024-01-31", "01/02/2024"), 3, "dateFormat"),
        (CLEAN.replace('"', ""), 3, "row has 4 fields, but the header has 3"),
        (CLEAN + "3,Cy,,\n", 3, "row has 4 fields, but the header has 3"),
        (CLEAN + "3,Cy", 3, "row has 2 fields"),
    ],
)
def test_csv_that_needs_a_guess_names_the_cause(millrace, content, status, cause):
    assert cause in read(millrace, content, status=status).stderr


def test_a_field_fills_only_one_column(millrace):
    sql = table("-", "csv", "_id INT, id INT", HEADER) + "SELECT * FROM t"
    assert 'no column "_id"' in millrace("run", "-e", sql, stdin="id,amount\n1,2\n", status=1).stderr


def test_a_stray_quote_costs_one_line(millrace):
    done = read(millrace, 'id,full_name,day\n1,"a\nb ""c""",\n2,"open,\n3,5" pipe,\n', status=3)
    assert [row["full_name"] for row in rows_of(done.stdout)] == ['a\nb "c"', '5" pipe']
    assert "data, line 4" in done.stderr


LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + LINES.replace("\n", "\r\n \r\n"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_json_as_people_save_it(millrace, content):
    assert rows_of(read(millrace, content, "json", "").stdout) == ROWS


@pytest.mark.parametrize(
    ("line", "ids", "rejected"),
    [
        ('{"id":1}{"id":2} {"id":3,"x":"}{"}', [1, 2, 3], 0),
        ('[{"id":1,"x":[{"id":0},{"id":0}]}, {"id":2}] [] [{"id":3}]', [1, 2, 3], 0),
        ('{"id":1},{"id":2}', [1, 2], 0),
        ("[]", [], 0),
        ('[{"id":1},null,{"id":"x"},{"id":2}]', [1, 2], 2),
        ('{"id":1}{"id":2}{"id":', [1, 2], 1),
        ('{"id":0},{"id":0}],"id":1}', [], 1),
        ('[{"id":1},{"id":2}', [], 1),
        ("[1,2]", [], 1),
    ],
)
def test_a_line_gives_a_row_for_each_of_its_objects(millrace, line, ids, rejected):
    done = read(millrace, f'{{"id":8}}\n{line}\n{{"id":9}}\n', "json", "", status=3 if rejected else 0)
    assert ids_of(done) == [8, *ids, 9] and f"rejected {rejected}," in done.stderr


def test_a_comment_above_an_array_costs_only_its_line(millrace):
    done = read(
        millrace, "// export\n" + json.dumps(ROWS, indent=2).replace("2024-01-31", "31 Jan 2024"), "json", "", 3
    )
    assert rows_of(done.stdout) == ROWS and "rejected 1," in done.stderr


def test_a_kill_between_the_objects_of_a_line_loses_and_repeats_none(millrace, tmp_path):
    count = 300_000
    objects = [f'{{"id":{n}}}' for n in range(count)]
    (tmp_path / "a").write_text(f"{''.join(objects[: count // 2])}\n[{','.join(objects[count // 2 :])}]\n")
    sql = "SET checkpoint.interval = '1ms';" + table("a") + table("out", name="o")
    sql += "INSERT INTO o SELECT * FROM STREAM t"
    for _ in range(3):
        before = len(list(tmp_path.glob("out/part-*")))
        process = millrace.start("run", "-e", sql, "--checkpoint", "ckpt", "--available-now")
        while process.poll() is None and len(list(tmp_path.glob("out/part-*"))) == before:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.002)
        process.kill()
        process.wait()
    millrace("run", "-e", sql, "--checkpoint", "ckpt", "--available-now")
    written = "".join(part.read_text() for part in sorted(tmp_path.glob("out/part-*")))
    assert written.split() == objects


def test_a_line_of_objects_may_be_longer_than_a_record(millrace):
    content = json.dumps({"id": 1, "x": "x" * (1 << 20)}) * 34
    assert ids_of(read(millrace, content, "json", "")) == [1] * 34


ITEMS = [{"id": n, "more": [{"id": 0}, {"id": 0}], "inner": {"id": 0}} for n in (1, 2, 3, 4)]


def with_second(damage, indent, array):
    first, second, *others = (json.dumps(item, indent=indent) for item in ITEMS)
    items = [first, damage(second), *others]
    if not array:
        return "\n".join(items)
    return "[\n" + ",\n".join(items) + "\n]" if indent else f"[{','.join(items)}]"


@pytest.mark.parametrize(("indent", "array"), [(2, False), (2, True), (None, True)])
@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda text: text[:-1], id="not closed"),
        pytest.param(lambda text: "null", id="null"),
        pytest.param(lambda text: text.replace('"inner":', '"inner"'), id="no colon"),
        pytest.param(lambda text: text.replace("},", "}", 1), id="no comma"),
    ],
)
def test_a_damaged_item_costs_only_itself(millrace, damage, indent, array):
    done = read(millrace, with_second(damage, indent, array), "json", "", status=3)
    assert ids_of(done) == [1, 3, 4] and "before its array does" not in done.stderr


def test_a_file_cut_short_is_noticed(millrace):
    assert "before its array does" in read(millrace, json.dumps(ROWS)[:-1], "json", "", status=3).stderr
    packed = gzip.compress(LINES.encode())
    assert rows_of(read(millrace, packed, "json", "", name="a.gz").stdout) == ROWS
    assert "cut short" in read(millrace, packed[:-12], "json", "", name="a.gz", status=1).stderr


def test_an_oversized_line_is_rejected_and_the_next_is_read(millrace):
    done = read(millrace, "x" * (40 << 20) + "\n" + LINES, "json", "", status=3)
    assert "longer than 32 MiB" in done.stderr
    assert rows_of(done.stdout) == ROWS


def test_failfast_stops_at_the_first_bad_line(millrace):
    assert "data, line 3" in read(millrace, LINES + "{\n", "json", ", 'mode' = 'FAILFAST'", status=1).stderr


@pytest.mark.parametrize(("path", "expected"), [("in", [1, 2, 10]), ("in/*.json", [2, 10]), ("in/a2.json", [2])])
def test_a_path_names_a_directory_a_pattern_or_a_file(millrace, tmp_path, path, expected):
    for name, n in [("a10.json", 10), ("a2.json", 2), ("a1.txt", 1), ("_SUCCESS", 0), (".partial.json", 0)]:
        put(tmp_path / "in" / name, n)
    assert ids_of(millrace("run", "-e", table(path) + "SELECT * FROM t")) == expected


@pytest.mark.parametrize(("path", "cause"), [("absent", "No such file"), ("*.absent", "no file matches")])
def test_a_path_that_names_nothing_is_an_error(millrace, path, cause):
    assert cause in millrace("run", "-e", table(path) + "SELECT * FROM t", status=1).stderr


def test_a_stream_of_files_resumes_where_it_stopped(each_millrace, tmp_path):
    sql = table("in", "csv", options=HEADER) + "SELECT * FROM STREAM t"

    def run():
        return ids_of(each_millrace("run", "-e", sql, "--available-now", "--checkpoint", "ckpt"))

    (tmp_path / "in").mkdir()
    (tmp_path / "in/b.csv").write_text("\ufeffx,id\n0,1\n0,2\n")
    (tmp_path / "in/c.csv.gz").write_bytes(gzip.compress(b"id\n3\n"))
    assert run() == [1, 2, 3]
    assert run() == []
    (tmp_path / "in/a.csv").write_text("id\n4\n")
    with (tmp_path / "in/b.csv").open("a") as file:
        file.write("0,5\n")
    assert run() == [4, 5]
    assert run() == []


def resume(millrace, path="in", using="json", options="", status=0):
    sql = table(path, using, options=options) + "SELECT * FROM STREAM t"
    return millrace("run", "-e", sql, "--available-now", "--checkpoint", "ckpt", status=status)


def append(path, data, still=True):
    """With `still`, as if it was long ago."""
    with path.open("ab") as file:
        file.write(data)
    if still:
        os.utime(path, (0, 0))


def test_a_stream_knows_its_files_however_the_path_is_spelled(millrace, tmp_path):
    put(tmp_path / "in/a@b.json", 1)
    put(tmp_path / "other/a@b.json", 2)
    assert ids_of(resume(millrace)) == [1]
    for path in "./in/", tmp_path / "in", "other/../in/*.json", "in":
        assert ids_of(resume(millrace, path)) == []
    assert ids_of(resume(millrace, "other")) == [2]


def test_a_path_that_leads_elsewhere_keeps_only_the_files_that_are_the_same(millrace, tmp_path):
    for name, n in {"old/a": 1, "old/b": 2, "new/a": 1, "new/b": 3}.items():
        put(tmp_path / name, n)
    for target, expected in ("old", [1, 2]), ("new", [3]):
        (tmp_path / "in").unlink(missing_ok=True)
        (tmp_path / "in").symlink_to(target)
        assert ids_of(resume(millrace)) == expected


@pytest.mark.parametrize(
    ("name", "options", "first", "second"),
    [
        ("a", ", 'encoding' = 'ISO-8859-1'", b"\xe9,id\n\xe9,1\n", b"\xe9,2\n"),
        ("a", "", "é,id\né,1\n".encode("utf-16"), "é,2\n".encode("utf-16")[2:]),
        ("a.gz", "", gzip.compress(b"id\n1\n"), gzip.compress(b"2\n")),
    ],
    ids=["Latin-1", "UTF-16", "gzip"],
)
def test_lines_are_added_to_any_kind_of_file(each_millrace, tmp_path, name, options, first, second):
    append(tmp_path / name, first)
    assert ids_of(resume(each_millrace, name, "csv", HEADER + options)) == [1]
    append(tmp_path / name, second)
    sql = table(name, "csv", options=HEADER + options) + "SELECT * FROM STREAM t"
    process = each_millrace.start("run", "-e", sql, "--checkpoint", "ckpt", stdout=subprocess.PIPE)
    assert json.loads(process.stdout.readline()) == {"id": 2}
    append(tmp_path / name, second)
    assert json.loads(process.stdout.readline()) == {"id": 2}
    process.terminate()
    assert (process.stdout.read(), process.wait(60)) == (b"", 0)


def test_a_longer_file_in_the_place_of_one_is_not_read_from_its_middle(millrace, tmp_path):
    append(tmp_path / "a", b"1\n")
    sql = table("a", "csv") + table("out", name="out") + "INSERT INTO out SELECT * FROM STREAM t"
    pipeline = Running(millrace, sql)
    pipeline.wait_for(lambda: list(tmp_path.glob("out/part-*")))
    with (tmp_path / "a").open("r+") as file:
        file.write("12345\n")
    pipeline.wait_for(lambda: len(list(tmp_path.glob("out/part-*"))) == 2)
    pipeline.stop()
    millrace("run", "-e", sql, "--available-now", "--checkpoint", "state")
    assert [part.read_text() for part in sorted(tmp_path.glob("out/part-*"))] == ['{"id":1}\n', '{"id":12345}\n']


def test_available_now_leaves_a_line_that_is_being_written(millrace, tmp_path):
    append(tmp_path / "a", b"1\n0", still=False)
    sql = table("a", "csv") + "SELECT * FROM STREAM t"
    process = millrace.start("run", "-e", sql, "--available-now", "--checkpoint", "ckpt", stdout=subprocess.PIPE)
    while process.poll() is None:
        append(tmp_path / "a", b"0", still=False)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.01)
    assert rows_of(process.stdout.read()) == [{"id": 1}]
    append(tmp_path / "a", b"12", still=False)
    assert ids_of(resume(millrace, "a", "csv")) == [12]


def test_a_row_that_goes_on_after_it_was_read_is_rejected(millrace, tmp_path):
    append(tmp_path / "a", b"12")
    assert ids_of(resume(millrace, "a", "csv")) == [12]
    append(tmp_path / "a", b"345\n6")
    done = resume(millrace, "a", "csv", status=3)
    assert ids_of(done) == [6] and "went on after it was read" in done.stderr
    append(tmp_path / "a", b"\n7\n")
    assert ids_of(resume(millrace, "a", "csv")) == [7]


def test_a_stream_follows_new_files_and_waits_for_half_a_line(each_millrace, tmp_path):
    (tmp_path / "in").mkdir()
    process = each_millrace.start("run", "-e", table("in") + "SELECT * FROM STREAM t", stdout=subprocess.PIPE)
    put(tmp_path / "in/a.json", 1)
    assert json.loads(process.stdout.readline()) == {"id": 1}
    with (tmp_path / "in/b.json").open("wb", buffering=0) as file:
        file.write(b'{"id": 2}\n{"id"')
        assert json.loads(process.stdout.readline()) == {"id": 2}
        file.write(b": 3}\n")
    assert json.loads(process.stdout.readline()) == {"id": 3}
    process.terminate()
    assert process.wait(60) == 0


def test_a_backlog_of_files_makes_no_row_late(millrace, tmp_path):
    put(tmp_path / "in/a.json", *range(1000, 31000))
    put(tmp_path / "in/b.json", 1)
    sql = table("in", columns="id TIMESTAMP") + (
        "SELECT count(*) AS id FROM STREAM t WATERMARK id DELAY OF INTERVAL 0 SECONDS GROUP BY window(id, '1 second')"
    )
    assert len(ids_of(millrace("run", "-e", sql, "--available-now"))) == 30001


def test_standard_input_is_answered_line_by_line_and_joins_a_refreshed_table(each_millrace, tmp_path):
    put(tmp_path / "known.json", 1)
    sql = table("-") + table("known.json", options=", 'refreshInterval' = '20ms'", name="known")
    sql += "SELECT known.id FROM STREAM t LEFT JOIN known ON t.id = known.id"
    process = each_millrace.start("run", "-e", sql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def ask(n):
        process.stdin.write(b'{"id": %d}\n' % n)
        return json.loads(process.stdout.readline())

    assert (ask(1), ask(2)) == ({"id": 1}, {})
    put(tmp_path / "known.json", 2)
    assert any(ask(2) for _ in range(1_000_000))
    process.terminate()
    assert process.wait(60) == 0


def test_a_refresh_does_not_take_a_file_that_has_lost_its_header(millrace, tmp_path):
    (tmp_path / "known.csv").write_text("id\n1\n")
    put(tmp_path / "in/a.json", 1)
    sql = table("in") + table("known.csv", "csv", options=HEADER + ", 'refreshInterval' = '20ms'", name="known")
    pipeline = Running(
        millrace, sql + table("out", name="o") + "INSERT INTO o SELECT id FROM STREAM t JOIN known USING (id)"
    )
    pipeline.wait_for(lambda: list(tmp_path.glob("out/part-*")))
    (tmp_path / "known.csv").write_text("")
    pipeline.wait_for_log("without even its header")
    put(tmp_path / "in/b.json", 1)
    pipeline.wait_for(lambda: len(list(tmp_path.glob("out/part-*"))) == 2)


def test_a_closed_pipe_ends_the_run(millrace):
    reading, writing = os.pipe()
    os.close(reading)
    process = millrace.start("run", "-e", "CREATE TABLE r USING rate; TABLE r", stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert b"could not write to standard output" in process.stderr.read()
    assert process.wait(60) == 1


def test_insert_adds_to_a_file_and_overwrite_replaces_it(each_millrace, tmp_path):
    sink = table("out/result.csv", "csv", options=HEADER)
    each_millrace("run", "-e", sink + "INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)")
    assert (tmp_path / "out/result.csv").read_text() == "id\n1\n2\n"
    each_millrace("run", "-e", sink + "INSERT OVERWRITE t SELECT id + 10 FROM t")
    assert (tmp_path / "out/result.csv").read_text() == "id\n11\n12\n"
    other = table("out/result.csv", "csv", "n INT", HEADER) + "INSERT INTO t VALUES (1)"
    assert "has another header" in each_millrace("run", "-e", other, status=1).stderr


def test_a_directory_gets_a_part_for_each_insert(millrace, tmp_path):
    inserts = table("out") + "INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);"
    assert ids_of(millrace("run", "-e", inserts + "SELECT * FROM t")) == [1, 2]
    overwrite = table("out") + "INSERT OVERWRITE t VALUES (3); SELECT * FROM t"
    assert ids_of(millrace("run", "-e", overwrite)) == [3]
    (tmp_path / "out/notes.txt").write_text("mine")
    assert "files that no query wrote" in millrace("run", "-e", overwrite, status=1).stderr
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_a_failed_query_leaves_the_old_file(millrace, tmp_path):
    put(tmp_path / "out/a.json", 1, 0)
    sql = "SET errors.policy = fail;" + table("out/a.json") + "INSERT OVERWRITE t SELECT 5 DIV id FROM t"
    millrace("run", "-e", sql, status=1)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {
        "a.json": '{"id": 1}\n{"id": 0}\n'
    }


def test_records_wrapped_in_an_object_are_not_passed_over_in_silence(millrace):
    assert 'No column reads "data"' in read(millrace, json.dumps({"data": ROWS}, indent=2), "json", "").stderr
