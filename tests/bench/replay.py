"""How fast `simulate` and `suggest` read an access log, and how time and memory grow with it."""

import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.process import program_path
from harness.proxy import binary
from rig import CPUS, MIB, print_table

CONFIG = """
upstream: http://127.0.0.1:3000
limits:
  per-ip: {rate: 300/min, burst: 100}
  login: {algorithm: sliding_log, rate: 5/15min, count: [401]}
  search: {algorithm: sliding_window, rate: 60/min}
always: [per-ip]
routes:
  - {match: GET /health, skip: [per-ip]}
  - {match: POST /login, limits: [login]}
  - {match: GET /search, limits: [search]}
  - {match: "/users/{id}/*", cost: 2}
"""
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36"
REQUESTS = ["GET /users/{}/orders", "GET /products/{}", "GET /search?q=word{}", "GET /static/app.js?v={}",
            "PUT /users/{}/cart", "GET /products/{}/reviews", "GET /", "GET /health", "POST /login"]


def write_log(path, lines):
    """The combined format: 200 requests a second, a little out of order, from an address per 50 lines."""
    chance = random.Random(1)
    stamps = [time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(1738108800 + second))
              for second in range(lines // 200 + 3)]
    with path.open("w") as log:
        for line in range(lines):
            client = int(lines // 50 * chance.random() ** 4)  # A few send most.
            address = f"198.{18 + (client >> 16)}.{client >> 8 & 255}.{client & 255}"
            request = chance.choice(REQUESTS).format(chance.getrandbits(20))
            stamp = stamps[line // 200 + (2 if line % 37 == 0 else 0)]
            status = 401 if request == "POST /login" and client % 2 == 0 else 200
            log.write(f'{address} - - [{stamp}] "{request} HTTP/1.1" {status} 1532 "-" "{AGENT}"\n')


def measure(command, rounds):
    """Seconds of CPU on one core, the most bytes resident, and the output."""
    # A child of this process would start with this process's resident size as its peak.
    timed = ["taskset", "-c", str(CPUS[0]), program_path("time"), "-f", "%U %S %M", *command]
    runs = [subprocess.run(timed, capture_output=True, text=True) for _ in range(rounds)]
    assert all(run.returncode == 0 for run in runs), runs[0].stderr
    figures = [[float(figure) for figure in run.stderr.split()[-3:]] for run in runs]
    seconds = statistics.median(user + system for user, system, _ in figures)
    return max(seconds, 0.01), 1024 * figures[0][2], runs[0].stdout


def replay(rig):
    directory = Path(rig.enter_context(tempfile.TemporaryDirectory()))
    log, config = directory / "access.log", directory / "penstock.yaml"
    config.write_text(CONFIG)
    simulate = [binary(), "simulate", "-c", config, log, "--json"]
    commands = {"`simulate`": simulate, "`simulate --html`": [*simulate, "--html", directory / "report.html"],
                "`suggest`": [binary(), "suggest", log]}
    goaccess = [program_path("goaccess"), log, "--log-format=COMBINED", "--no-progress", "-o", "json"]

    rows, smaller = [], {}
    for lines in (rig.size(400_000), rig.size(4_000_000)):
        write_log(log, lines)
        results = {name: measure(command, rig.rounds) for name, command in commands.items()}
        report = json.loads(results["`simulate`"][2])
        assert report["requests"] == lines and 0 < report["refused"] < lines
        if not smaller:
            results["GoAccess"] = measure(goaccess, 1)
            assert json.loads(results["GoAccess"][2])["general"]["valid_requests"] == lines
        for name, (seconds, resident, _) in results.items():
            growth = f"{(resident - smaller[name][1]) / (0.9 * lines):.0f}" if smaller else ""
            rows.append([name, f"{lines:,}", f"{seconds:.2f}", f"{lines / seconds:,.0f}",
                         resident / MIB, growth])
        smaller = results
    print_table(["Command", "Lines", "CPU, s", "Lines a second", "Resident, MiB", "Bytes an added line"],
                rows)
