"""A pipeline with --http, as Prometheus, a browser and `millrace status` see it."""

import json
import re
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

from pipelines import Running

BUILD = Path(__file__).resolve().parents[2] / "build"
BROWSER = [
    "chromium",
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1240,900",
    "--virtual-time-budget=500",
]


class Watched(Running):
    def __init__(self, millrace, sql, *flags, **options):
        super().__init__(millrace, sql, "--http", 0, *flags, **options)
        self.millrace = millrace
        self.url = self.wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", self.log))[0]

    def get(self, path, **request):
        try:
            reply = urllib.request.urlopen(urllib.request.Request(self.url + path, **request))
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode()

    def status(self):
        return json.loads(self.get("/status")[1])

    def status_when(self, condition):
        return self.wait_for(lambda: (status := self.status()).get("totals") and condition(status) and status)

    def metrics(self):
        text = self.get("/metrics")[1]
        subprocess.run([BUILD / "promtool", "check", "metrics"], input=text, text=True, check=True)
        return text

    def page(self, name):
        """Its elements once it has been drawn. A picture of it is left in build/screenshots."""
        (BUILD / "screenshots").mkdir(exist_ok=True)
        flags = [f"--user-data-dir={self.millrace.directory}/browser", f"--screenshot={BUILD}/screenshots/{name}.png"]
        return subprocess.run([*BROWSER, *flags, "--dump-dom", self.url], capture_output=True, text=True).stdout

    def check_that_it_names(self, kind, *words):
        self.wait_for(lambda: any(problem["kind"] == kind for problem in self.status()["problems"]))
        assert f'millrace_problem{{kind="{kind}"}} 1' in self.metrics()
        for shown in self.millrace("status", self.url).stdout, self.page(kind):
            assert all(each in shown for each in words), shown
