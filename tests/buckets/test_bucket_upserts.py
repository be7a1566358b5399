"""An at-least-once upsert sink, when each restart is on an empty disk."""

import json
import threading

from pipelines import Running
from web import Site


def test_an_empty_disk_leaves_no_stale_upsert(each_millrace, bucket):
    """The first run is killed with a committed row unsent, and with a record read that the second run never sees."""
    records, is_up, table = each_millrace.directory / "in.json", threading.Event(), {}

    def answer(request):
        if not is_up.is_set():
            return 503, ""
        table[request.json["id"]] = request.json.get("a")
        return 200, ""

    def write(*ids):
        (each_millrace.directory / "new").write_text("".join(json.dumps({"id": i, "a": i}) + "\n" for i in ids))
        (each_millrace.directory / "new").rename(records)

    with Site(answer) as site:
        sql = f"""CREATE TABLE t (id INT PRIMARY KEY, a INT) USING json OPTIONS ('path' = 'in.json');
            CREATE TABLE out USING http OPTIONS ('url' = '{site.url}', 'outputMode' = 'upsert', 'key' = 'id');
            INSERT INTO out SELECT id, a FROM t"""
        write(1)
        first = Running(each_millrace, sql, checkpoint=f"{bucket.url}/ck")
        first.wait_for(lambda: site.requests)
        first.kill()
        is_up.set()

        hourly = ["--set", "checkpoint.interval=1 hour"]
        write(1, 2)
        second = Running(each_millrace, sql, *hourly, checkpoint=f"{bucket.url}/ck", workers=3)
        second.wait_for(lambda: table.get(1) == 1)
        second.kill()

        write(1, 3)
        each_millrace("run", "-e", sql, "--checkpoint", f"{bucket.url}/ck", "--available-now")
        assert table == {1: 1, 3: 3}
