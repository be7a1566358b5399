"""A key's rows in a join share timers. Each row must still be there for its matches, and leave when it expires."""

import json
import random

import pytest

QUERY = """CREATE TABLE events (id INT, k INT, ts TIMESTAMP) USING json OPTIONS ('path' = 'events');
CREATE VIEW timed AS SELECT * FROM STREAM events WATERMARK ts DELAY OF INTERVAL 20 SECONDS;
SELECT a.id AS a, b.id AS b FROM timed a {} JOIN timed b
ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 10 SECONDS
"""


@pytest.mark.parametrize(("kind", "memory"), [("INNER", "1gb"), ("INNER", "0"), ("LEFT", "1gb")])
def test_rows_leave_when_they_expire(each_millrace, tmp_path, kind, memory):
    draw = random.Random(1).randrange
    events = [(number, draw(1 + draw(40)), 100 + number // 4 - draw(15)) for number in range(900)]
    (tmp_path / "events").mkdir()
    flags = "--checkpoint=ckpt", "--available-now", f"--set=state.memory={memory}"
    pairs = []
    for end in 300, 600, 900:
        rows = (
            json.dumps({"id": number, "k": key, "ts": f"2024-01-01T00:{time // 60:02}:{time % 60:02}Z"}) + "\n"
            for number, key, time in events[end - 300 : end]
        )
        (tmp_path / f"events/{end}.json").write_text("".join(rows))
        pairs += map(json.loads, each_millrace("run", *flags, "-e", QUERY.format(kind)).stdout.splitlines())
        stored = [json.loads(line) for line in each_millrace("state", "ckpt", "dump").stdout.splitlines()]
        watermark = max(time for _, _, time in events[:end]) - 20
        for space, keep in (8, 10), (9, 0):
            kept = sorted(entry["key"]["k"] for entry in stored if entry.get("space") == space)
            assert kept == sorted(key for _, key, time in events[:end] if time + keep >= watermark)
    matches = [
        (a, b) for a, key, time in events for b, other, then in events if key == other and 0 <= then - time <= 10
    ]
    assert sorted((pair["a"], pair["b"]) for pair in pairs) == matches
