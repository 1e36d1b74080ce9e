"""`penstock simulate` and `penstock suggest`, on written logs and on those of real servers."""

import collections
import gzip
import json
import os
import pty
import random
import time

import pytest
import yaml
from selenium.webdriver.common.by import By

from browser import browser, console_errors  # noqa: F401
from harness import run_penstock, wait_until


def json_log(*times):
    request = {"ip": "192.0.2.1", "method": "GET", "path": "/"}
    return "".join(json.dumps({"time": at, **request}) + "\n" for at in times)


def combined(at, ip, request, status=200):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(1738108800 + at))
    return f'{ip} - - [{stamp}] "{request} HTTP/1.1" {status} 512 "-" "Mozilla/5.0"\n'


def always(**limit):
    return {"limits": {"it": limit}, "always": ["it"]}


def output_of(*arguments, **options):
    result = run_penstock(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name
    return write


@pytest.fixture
def command(file):
    """The arguments that simulate a configuration."""
    def arguments(config):
        text = yaml.safe_dump({"upstream": "http://127.0.0.1:3000", **config})
        return "simulate", "-c", file("penstock.yaml", text)
    return arguments


@pytest.fixture(scope="module")
def site():
    """(time, address, request) for three hours of 200 visitors, and two addresses that guess passwords."""
    chance = random.Random(3)
    visits = []
    for visitor in range(200):
        start = chance.randrange(10_000)
        visits += [(start + chance.randrange(300), f"192.0.2.{visitor}", f"GET /posts/{post}")
                   for post in range(chance.randrange(1, 30))]
        visits += [(start, f"192.0.2.{visitor}", "POST /login")] * (visitor % 5 == 0)
    visits += [(4000 + at, "198.51.100.1", "POST //login") for at in range(0, 1200, 2)]
    visits += [(7000 + at // 3, "2001:db8::7", "POST /login") for at in range(400)]
    chance.shuffle(visits)
    return visits


def test_token_bucket_refills_up_to_its_burst(command):
    times = [0] * 7 + [2] * 3 + [10] * 10
    simulate = command(always(rate="1/s", burst=5))
    decisions = json_lines(output_of(*simulate, "--decisions", "-", input=json_log(*times)))
    passed = collections.Counter(times[each["line"] - 1] for each in decisions if each["allowed"])
    assert passed == {0: 5, 2: 2, 10: 5}
    assert [each["remaining"] for each in decisions[:6]] == [4, 3, 2, 1, 0, 0]
    assert [each["retry_after"] for each in decisions[4:6]] == [0, 1]


@pytest.mark.parametrize("algorithm, allowed", [("fixed_window", 20), ("sliding_log", 10)])
def test_bursts_on_both_sides_of_a_windows_edge(command, algorithm, allowed):
    report = json.loads(output_of(*command(always(rate="10/min", algorithm=algorithm)), "--json", "-",
                                  input=json_log(*[59.9] * 10, *[60] * 10)))
    expected = {"requests": 20, "allowed": allowed, "refused": 20 - allowed, "skipped": 0}
    assert dict(list(report.items())[:4]) == expected


def test_refusals_equal_an_independent_count_over_rotated_files(command, file, site):
    windows = collections.Counter((ip, at // 60) for at, ip, request in site if request.startswith("POST"))
    expected = sum(max(count - 10, 0) for count in windows.values())
    lines = [combined(*visit) for visit in site]
    logs = [file("access.log", "\ufeff" + "".join(lines[:900]).replace("\n", "\r\n") + "no request\n"),
            file("access.log.2.gz", gzip.compress("".join(lines[900:2000]).encode())), "-"]
    config = command({"limits": {"login": {"algorithm": "fixed_window", "rate": "10/min"}},
                      "routes": [{"match": "POST /login", "limits": ["login"]}]})

    report = json.loads(output_of(*config, "--json", *logs, input="".join(lines[2000:])))
    assert (report["requests"], report["refused"], report["skipped"]) == (len(site), expected, 1)
    assert {client["client"] for client in report["most_refused"]} == {"198.51.100.1", "2001:db8::/64"}
    text = output_of(*config, *logs, input="".join(lines[2000:]))
    assert all(part in text for part in (f" {expected} ", "POST /login", "198.51.100.1", "access.log:901: "))


def test_a_file_named_twice_is_read_once(command, file, site, tmp_path):
    log = file("access.log", "".join(combined(*visit) for visit in site))
    (tmp_path / "current.log").symlink_to(log)
    config = command({"limits": {"all": {"rate": "1/s"}}, "always": ["all"]})
    report = json.loads(output_of(*config, "--json", log, log, tmp_path / "current.log"))
    assert report["requests"] == len(site)


def test_a_live_proxys_log_gives_the_decisions_that_it_made(start_proxy, backend, store, tmp_path):
    log = tmp_path / "access.log"
    proxy = start_proxy({
        **store,
        "log": {"access": str(log)},
        "identity": {"api_key": {"header": "X-Key", "unlisted": "separate"}},
        "plans": ["free", "anonymous", "pro"],
        "anonymous_plan": "anonymous",
        "consumers": {"acme": {"plan": "pro", "api_keys": ["k1", "k2"]}},
        "limits": {
            "steady": {"by": "consumer", "rate": "40/s", "burst": 3,
                       "plans": {"anonymous": {"rate": "5/h"}, "pro": {"rate": "20/h"}}},
            "guess": {"by": "body.user", "algorithm": "sliding_log", "rate": "2/h", "count": [401],
                      "ban": "1h"},
            "trial": {"by": "api_key", "rate": "4/h", "shadow": True},
            "export": {"by": "global", "in_flight": 1},
        },
        "always": ["steady", "trial"],
        "routes": [{"match": "POST /login", "limits": ["guess"], "skip": ["steady"]},
                   {"match": "/export", "limits": ["export"], "skip": ["steady"]}],
    })
    chance = random.Random(5)
    for _ in range(150):
        key = chance.choice([None, "k1", "k2", "unlisted", "another"])
        proxy.get("/", {"X-Key": key} if key else {})
    for user, status in [("ann", 200)] * 3 + [("bob", 401)] * 3 + [("ann", 401), ("bob", 200)]:
        headers = {"Content-Type": "application/json", "X-Status": status}
        proxy.post("/login", headers, json.dumps({"user": user}))
        time.sleep(0.05)  # A log does not say when a refund reached the store, so none may be on its way.
    with proxy.connect() as held:
        arrived = len(backend.requests)
        held.send("GET /export HTTP/1.1\r\nHost: a\r\nX-Hold: 1\r\n\r\n")
        backend.wait_for_requests(arrived + 1)
        assert proxy.get("/export").status == 429
        backend.release()
        wait_until(lambda: log.read_text().count("\n") == 160, what="every line of the access log")

    live = json_lines(log.read_text())
    result = run_penstock("simulate", "-c", proxy.config_path, "--decisions", log)
    assert (result.returncode, result.stderr) == (0, "")
    replayed = sorted(json_lines(result.stdout), key=lambda decision: decision["line"])

    def verdict(line):
        return line.get("refused_by"), line.get("shadow_refused_by"), line.get("retry_after", 0)
    assert [verdict(line) for line in replayed] == [verdict(line) for line in live]
    assert {name for line in live for name in line.get("refused_by", [])} == {"steady", "guess", "export"}
    assert any("shadow_refused_by" in line for line in live)


@pytest.mark.parametrize("content, cause", [
    (b"", "empty"),
    (b"time,ip\n1,192.0.2.1\n", "no line holds a request"),
    (gzip.compress(json_log(*range(999)).encode(), mtime=0)[:-99], "cut short"),
    (None, "No such file"),
], ids=["empty", "csv", "cut", "missing"])
def test_an_unreadable_log_is_an_error_that_names_the_cause(command, file, tmp_path, content, cause):
    log = tmp_path / "access.log" if content is None else file("access.log", content)
    for arguments in (command(always(rate="1/s")), ["suggest"]):
        result = run_penstock(*arguments, log)
        assert (result.returncode, result.stdout) == (1, "")
        assert f"{log}: " in result.stderr and cause in result.stderr


def test_the_page_is_not_written_over_a_log(command, file):
    first, second = file("a.log", json_log(1)), file("b.log", json_log(2))
    assert run_penstock(*command(always(rate="1/s")), "--html", first, second).returncode == 1
    assert first.read_text() == json_log(1)


def test_a_terminal_gets_a_progress_bar_and_no_control_characters_from_the_log(command, file):
    log = file("access.log", "a\x1b]0;title\x07b\n" + "\n" * 70_000 + json_log(1))
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        report = output_of(*command(always(rate="1/s")), log, capture_output=False, stdout=-1, stderr=stderr)
        os.set_blocking(screen, False)
        assert b"Reading [#" in wait_until(lambda: shown.read(4096), what="a progress bar")
    assert r"a\x1b]0;title\x07b" in report
    assert run_penstock(*command(always(rate="1/s")), log).stderr == ""


def test_a_suggestion_passes_check_and_stops_only_the_guessing(file, site):
    log = file("access.log", "".join(combined(*visit) for visit in site))
    text = output_of("suggest", log)
    suggested = file("suggested.yaml", text)
    output_of("check", "-c", suggested)
    assert {"match": "POST /login", "limits": ["login"]} in yaml.safe_load(text)["routes"]
    assert "GET /posts/{id}" in text

    report = json.loads(output_of("simulate", "-c", suggested, "--json", log))
    assert {client["client"] for client in report["most_refused"]} == {"198.51.100.1", "2001:db8::/64"}
    assert report["refused"] >= 950
    assert f"would have refused {report['refused']:,} requests" in text


@pytest.mark.parametrize("offices, rule", [
    (0, "2/h"), (1, "2/h or 5/s"), (3, "4 rules, by plan or consumer")])
def test_the_report_names_the_numbers_that_were_applied(command, file, offices, rule):
    log = file("access.log", "".join(combined(0, f"192.0.2.{host}", "GET /") for host in range(5)))
    consumers = {f"office-{host}": {"ips": f"192.0.2.{host}", "limits": {"it": {"rate": f"{5 + host}/s"}}}
                 for host in range(offices)}
    config = {**always(rate="10/s", plans={"guest": {"rate": "2/h"}}), "plans": ["free", "guest"],
              "anonymous_plan": "guest", "consumers": consumers}
    assert json.loads(output_of(*command(config), "--json", log))["limits"][0]["rule"] == rule


def test_the_page_marks_round_times_and_counts_refused_clients(browser, command, file):  # noqa: F811
    log = file("access.log", "".join(combined(at, "192.0.2.1", "GET /") for at in (1000, 1000, 30000)))
    page = log.with_name("report.html")
    output_of(*command(always(rate="1/min", burst=2)), "--html", page, log)
    browser.get(page.as_uri())
    labels = browser.execute_script("return Chart.getChart('timeline').scales.x.ticks.map(t => t.label)")
    assert labels == [f"0{hour}:00" for hour in range(1, 9)]
    assert "1/min, burst 2; 0 clients refused" in browser.find_element(By.ID, "peaks").text


def test_the_page_draws_the_report_and_keeps_text_as_text(browser, command, file, site):  # noqa: F811
    markup = "</script><img src=x onerror=alert(1)><!--<script>@CHART_JS@@REPORT_JS@"
    log = file("access.log", markup + "\n" + "".join(combined(*visit) for visit in site))
    page = log.with_name("report.html")
    config = {"limits": {"per-ip": {"rate": "60/min"}, "account": {"by": "body.user", "rate": "5/min"}},
              "always": ["per-ip"], "routes": [{"match": "POST /login", "limits": ["account"]}]}
    report = json.loads(output_of(*command(config), "--json", "--html", page, log))

    browser.get(page.as_uri())
    assert f"Refused\n{report['refused']:,}" in browser.find_element(By.ID, "figures").text
    assert "198.51.100.1" in browser.find_element(By.ID, "clients").text
    assert "Too little to judge: no body.user" in browser.find_element(By.ID, "peaks").text
    assert markup in browser.find_element(By.ID, "skipped").text
    assert browser.find_elements(By.TAG_NAME, "img") == []

    timeline, *peaks = browser.execute_script("""
        return [...document.querySelectorAll('canvas')].map(canvas => ({
          painted: canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean),
          series: Chart.getChart(canvas).data.datasets.map(dataset => dataset.data)}))""")
    assert [chart["painted"] for chart in (timeline, *peaks)] == [True] * 3
    assert [sum(series) for series in timeline["series"]] == [report["allowed"], report["refused"]]
    assert [chart["series"][0][0] for chart in peaks] == [{"x": 1, "y": 180}] * 2
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert console_errors(browser) == []
