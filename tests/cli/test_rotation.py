"""A stream reads each line of a log once, however the log is rotated, and takes nothing that is half written."""

import gzip
import json
import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest


def query(path, using="json", columns="id INT"):
    return f"CREATE TABLE t ({columns}) USING {using} OPTIONS ('path' = '{path}'); SELECT * FROM STREAM t"


def lines(*ids):
    return "".join(f'{{"id": {n}}}\n' for n in ids).encode()


def add(path, data):
    with path.open("ab") as file:
        file.write(data)


def resume(millrace, sql, workers=1):
    done = millrace("run", "-e", sql, "--available-now", "--checkpoint", "ckpt", "--workers", workers)
    return [json.loads(line)["id"] for line in done.stdout.splitlines()]


class Following:
    def __init__(self, millrace, sql):
        self.process = millrace.start("run", "-e", sql, "--checkpoint", "ckpt", stdout=subprocess.PIPE)

    def take(self, count):
        with ThreadPoolExecutor() as pool:
            taking = pool.submit(lambda: [json.loads(self.process.stdout.readline())["id"] for _ in range(count)])
            try:
                return taking.result(30)
            except TimeoutError:
                self.process.kill()
                raise

    def stop(self):
        self.process.terminate()
        assert (self.process.stdout.read(), self.process.wait(60)) == (b"", 0)


def shift(log):
    for old in sorted(log.parent.glob(f"{log.name}.*"), key=lambda path: -int(path.suffixes[1][1:])):
        old.rename(f"{log}.{int(old.suffixes[1][1:]) + 1}{''.join(old.suffixes[2:])}")


def pack(path):
    packed, status = Path(f"{path}.gz"), path.stat()
    packed.write_bytes(gzip.compress(path.read_bytes()))
    os.utime(packed, ns=(status.st_atime_ns, status.st_mtime_ns))
    path.unlink()


def rename(log):
    shift(log)
    log.rename(f"{log}.1")


def copy_and_truncate(log):
    shift(log)
    shutil.copyfile(log, f"{log}.1")
    os.truncate(log, 0)


def rename_and_pack(log):
    rename(log)
    pack(Path(f"{log}.1"))


def copy_and_pack_the_older(log):
    copy_and_truncate(log)
    if Path(f"{log}.2").exists():
        pack(Path(f"{log}.2"))


def pack_under_a_date(log):
    pack(log.rename(log.with_stem(f"app-2026-01-{len(list(log.parent.iterdir())):02}")))


WAYS = [rename, copy_and_truncate, rename_and_pack, copy_and_pack_the_older]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in/app.log"


@pytest.mark.parametrize("path", ["in", "in/app.log"])
@pytest.mark.parametrize("rotate", [*WAYS, pack_under_a_date])
def test_a_log_is_rotated_between_runs(millrace, log, rotate, path):
    for first in 0, 10, 20:
        add(log, lines(first + 1))
        assert resume(millrace, query(path)) == [first + 1]
        add(log, lines(first + 2))
        rotate(log)
        add(log, lines(first + 3))
        assert resume(millrace, query(path), workers=2) == [first + 2, first + 3]


@pytest.mark.parametrize("path", ["in", "in/*.log"])
@pytest.mark.parametrize("rotate", WAYS)
def test_a_log_is_rotated_many_times_between_runs(millrace, log, rotate, path):
    log.touch()
    assert resume(millrace, query(path)) == []
    for first in 1, 4:
        for n in range(first, first + 3):
            seen_ns = log.stat().st_mtime_ns if log.exists() else log.parent.stat().st_mtime_ns
            add(log, lines(n))
            while log.stat().st_mtime_ns == seen_ns:
                log.touch()
            if n < first + 2:
                rotate(log)
        assert resume(millrace, query(path)) == [first, first + 1, first + 2]


@pytest.mark.parametrize("path", ["in", "in/app.log"])
def test_a_log_is_rotated_in_every_way_while_it_is_read(each_millrace, log, path):
    rng = random.Random(1)
    add(log, lines(0))
    stream = Following(each_millrace, query(path))
    assert stream.take(1) == [0]
    for n in range(1, 25, 2):
        add(log, lines(n))
        rng.choice([rename, copy_and_truncate, rename_and_pack])(log)
        add(log, lines(n + 1))
        for packed in log.parent.glob("*.gz"):
            os.utime(packed, (0, 0))
        assert sorted(stream.take(2)) == [n, n + 1]
    stream.stop()
    add(log, lines(99))
    rename_and_pack(log)
    pack(max(log.parent.glob("*.[0-9]")))
    assert resume(each_millrace, query(path)) == [99]


def test_a_log_that_is_empty_at_both_runs_may_have_been_rotated(millrace, log):
    log.touch()
    os.utime(log, (1, 1))
    assert resume(millrace, query(log)) == []
    add(log, lines(1))
    copy_and_truncate(log)
    add(log.with_name("app.log.1.gz"), gzip.compress(lines(1)))
    assert resume(millrace, query(log)) == [1]


def test_a_log_that_is_absent_at_both_runs_may_have_been_rotated(millrace, log):
    add(log, lines(1))
    os.utime(log, (1, 1))
    assert resume(millrace, query(log)) == [1]
    for ids in [], [2], [3]:
        add(log, lines(*ids))
        rename(log)
        assert resume(millrace, query(log)) == ids


def test_a_copy_waits_for_its_original_and_may_lack_its_last_lines(millrace, log):
    add(log, lines(1))
    assert resume(millrace, query("in")) == [1]
    shutil.copyfile(log, f"{log}.1")
    add(log, lines(2))
    assert resume(millrace, query("in")) == [2]
    log.write_bytes(lines(3))
    assert resume(millrace, query("in")) == [3]


def test_a_writer_goes_on_in_a_log_that_has_left_its_directory(millrace, log, tmp_path):
    with log.open("wb", buffering=0) as file:
        file.write(lines(1))
        stream = Following(millrace, query("in"))
        assert stream.take(1) == [1]
        log.rename(tmp_path / "old.log")
        add(log, lines(1))
        assert stream.take(1) == [1]
        file.write(lines(2))
        assert stream.take(1) == [2]
    stream.stop()


def test_a_writer_that_does_not_append_leaves_a_hole_after_a_truncation(millrace, log):
    with log.open("wb", buffering=0) as file:
        file.write(lines(1))
        assert resume(millrace, query("in")) == [1]
        copy_and_truncate(log)
        file.write(lines(2))
        assert resume(millrace, query("in")) == [2]


def test_a_file_that_is_written_again_gives_only_what_is_new(millrace, log):
    for ids, new in ([1, 2], [1, 2]), ([1, 2, 3], [3]), ([4], [4]), ([4], []):
        (log.parent / ".pending").write_bytes(lines(*ids))
        (log.parent / ".pending").rename(log)
        assert resume(millrace, query("in")) == new


def test_a_longer_draft_beside_a_file_gives_only_what_is_new(millrace, log):
    add(log, lines(1))
    stream = Following(millrace, query("in"))
    assert stream.take(1) == [1]
    with log.with_name("app.log.tmp").open("wb", buffering=0) as pending:
        pending.write(lines(1, 2))
        add(log.with_name("other"), lines(3))
        assert stream.take(1) == [3]
        Path(pending.name).rename(log)
    assert stream.take(1) == [2]
    stream.stop()


def test_files_with_the_same_content_are_each_read(millrace, log):
    for name in "batch.1", "batch.2", "a.json", "a-2.json":
        add(log.with_name(name), lines(1))
        assert resume(millrace, query("in")) == [1]
        if name == "batch.1":
            log.with_name(name).unlink()


def test_a_packed_log_is_no_copy_of_a_new_one_that_has_only_its_header(millrace, log):
    add(log, b"id\n")
    add(log.with_name("app.log.1.gz"), gzip.compress(b"id\n1\n"))
    assert resume(millrace, query("in", "csv")) == [1]


def test_a_restored_directory_is_known_without_its_inodes(millrace, log, tmp_path):
    add(log, lines(1))
    rename(log)
    add(log, lines(2))
    assert resume(millrace, query("in")) == [1, 2]
    shutil.copytree(log.parent.rename(tmp_path / "backup"), log.parent)
    add(log, lines(3))
    assert resume(millrace, query("in")) == [3]


def test_nothing_is_taken_from_a_writer_that_has_paused(each_millrace, log):
    packed = gzip.compress(b"2\n3\n")
    with log.open("wb", buffering=0) as plain, log.with_name("b.gz").open("wb", buffering=0) as other:
        for file, data in (plain, b"1\n12"), (other, packed[:-9]):
            file.write(data)
            os.utime(file.name, (time.time() - 3600,) * 2)
        assert resume(each_millrace, query("in", "csv")) == [1]
        static = each_millrace("run", "-e", query(log, "csv").replace("STREAM", ""), status=3)
        assert "a writer still has the file open" in static.stderr and "12" not in static.stdout
        stream = Following(each_millrace, query("in", "csv"))
        add(log.with_name("c"), b"4\n")
        assert stream.take(1) == [4]
        for file, data in (plain, b"345"), (other, packed[-9:]):
            file.write(data)
            os.utime(file.name, (time.time() - 3600,) * 2)
    assert sorted(stream.take(3)) == [2, 3, 12345]
    stream.stop()
