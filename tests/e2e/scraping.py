"""A monitor on a free port of the loopback, its pages as data, and a real Prometheus."""

import json
import re
import subprocess
import time
import urllib.parse
import urllib.request

import pytest
from harness import BIN, GPUTARE, PATIENCE, eventually, read_until, require, with_defaults

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def promtool(*words, text=None):
    done = subprocess.run(
        [require("promtool", "prometheus"), *words], input=text, text=True, capture_output=True, check=False
    )
    return done.returncode, done.stdout + done.stderr


def fetch(url):
    with DIRECT.open(url, timeout=PATIENCE) as answer:
        return answer.read().decode()


class Page:
    def __init__(self, text):
        self.text, self.series = text, {}
        for line in text.split("\n")[:-1]:
            if line.startswith("#"):
                continue
            name, labels, value = re.fullmatch(r"(\w+)(?:\{(.*)\})? (\S+)", line).groups()
            pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels or "")
            known = self.series.setdefault(name, [])
            labels = {key: json.loads(quoted) for key, quoted in pairs}
            assert labels not in [each for each, _ in known], f"twice: {line}"
            known.append((labels, float(value)))

    def by(self, name, *keys):
        """A metric's values by these labels. One key gives plain keys, and several give tuples."""
        rows = [(tuple(map(labels.get, keys)), value) for labels, value in self.series.get(name, [])]
        assert len(dict(rows)) == len(rows), f"{keys} do not tell the series of {name} apart"
        return {key[0] if len(keys) == 1 else key: value for key, value in rows}

    def value(self, name):
        return self.by(name)[()]


class Monitor:
    def __init__(self, host, *flags, under=(), **options):
        if not (BIN / "gputare-monitor").exists():
            pytest.skip("gputare-monitor was not built, for lack of libmicrohttpd")
        words = [*under, GPUTARE, "monitor", *with_defaults(["--listen", ":0", "--refresh", "100ms"], flags)]
        self.process = host.spawn(*words, **options)
        said = read_until(self.process.stderr, "/metrics\n")
        self.port = int(re.search(r"serving http://127\.0\.0\.1:(\d+)/metrics", said)[1])
        self.url = f"http://127.0.0.1:{self.port}/metrics"

    def page(self):
        return Page(fetch(self.url))

    def page_where(self, condition, what):
        def look():
            time.sleep(0.05)
            page = self.page()
            return condition(page) and page

        return eventually(look, what)

    def page_with(self, name, keys, values):
        """Waits until a metric has just these values."""
        return self.page_where(lambda page: page.by(name, *keys.split()) == values, f"{name} = {values}")


class Prometheus:
    def __init__(self, host, monitors, rules):
        targets = [
            {"targets": [f"127.0.0.1:{each.port}"], "labels": {"instance": name}}
            for name, each in monitors.items()
        ]
        scrapes = [{"job_name": "gputare", "scrape_interval": "1s", "static_configs": targets}]
        config = host.folder / "prometheus.yml"
        config.write_text(json.dumps({"scrape_configs": scrapes, "rule_files": [str(rules)]}))
        log = host.folder / "prometheus.log"
        flags = [f"--config.file={config}", f"--storage.tsdb.path={host.folder / 'tsdb'}"]
        with log.open("w") as stream:
            host.spawn(require("prometheus"), *flags, "--web.listen-address=127.0.0.1:0", stderr=stream)
        eventually(lambda: "ready to receive web requests" in log.read_text(), "the start of Prometheus")
        self.address = re.search(r'"Listening on".* address=(\S+)', log.read_text())[1]

    def query(self, expression):
        url = f"http://{self.address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        return json.loads(fetch(url))["data"]["result"]

    def await_labels(self, expression, keys, expected):
        def matches():
            time.sleep(0.2)
            return {
                tuple(row["metric"].get(key) for key in keys) for row in self.query(expression)
            } == expected

        eventually(matches, f"{expression} giving {expected}")
