"""What a run emits after its last barrier, the next run would emit again."""

import json
import subprocess
import threading
import time

from web import Site


def test_no_timer_fires_after_the_last_barrier(each_millrace):
    """A slow webhook holds the last checkpoint up, until after the clock has passed the open window's end."""
    is_asked, is_stopping = threading.Event(), threading.Event()

    def answer(_):
        is_asked.set()
        is_stopping.wait()
        time.sleep(1.2)
        return 200, ""

    with Site(answer) as site:
        (each_millrace.directory / "in.json").write_text('{"k":1}\n')
        sql = f"""CREATE TABLE events (k INT) USING json OPTIONS ('path' = 'in.json');
            CREATE TABLE hook USING http OPTIONS ('url' = '{site.url}');
            CREATE TABLE out USING console OPTIONS ('outputMode' = 'append');
            INSERT INTO hook SELECT k FROM STREAM events;
            INSERT INTO out SELECT count(*) AS n FROM STREAM events GROUP BY window(current_timestamp(), '1 second')"""
        command = ["run", "-e", sql, "--checkpoint", "checkpoint", "--set", "checkpoint.interval=1 hour"]
        process = each_millrace.start(*command, stdout=subprocess.PIPE, text=True)
        assert is_asked.wait(120)
        process.terminate()
        is_stopping.set()
        written = process.communicate(timeout=120)[0] + each_millrace(*command, "--available-now").stdout
        assert [json.loads(line) for line in written.splitlines()] == [{"n": 1}]
