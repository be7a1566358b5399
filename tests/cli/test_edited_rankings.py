"""A ranking of closing windows keeps its rows when a filter makes it a top-N."""

import json

SQL = """
CREATE TABLE t (v INT, ts TIMESTAMP) USING json OPTIONS ('path' = '-');
SELECT v FROM (SELECT v, row_number() OVER (PARTITION BY window(ts, '1 minute') ORDER BY v) AS place
               FROM STREAM t WATERMARK ts DELAY OF INTERVAL 1 SECOND) WHERE place {}
"""


def test_a_lower_limit_keeps_the_rows_and_a_higher_one_does_not(millrace):
    def run(limit, records, status=0):
        stdin = "".join(json.dumps({"v": v, "ts": ts}) + "\n" for v, ts in records)
        return millrace("run", "-e", SQL.format(limit), "--checkpoint", "ckpt", stdin=stdin, status=status)

    run("<= 500", [(v, 10) for v in range(150, 0, -1)])
    assert "of the first 100" in millrace("check", "-e", SQL.format("BETWEEN 1 AND 2")).stdout
    done = run("BETWEEN 1 AND 2", [*((v, 20) for v in range(200, 300)), (0, 20), (0, 600)])
    assert done.stdout == '{"v":0}\n{"v":1}\n'
    assert "no longer fits" in run("<= 500", [], status=2).stderr
