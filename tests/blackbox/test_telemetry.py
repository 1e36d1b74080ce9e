"""Metrics, alert rules and the access log."""

import datetime
import json
import os
import re
import signal
import subprocess
import time

import jwt
import pytest
import yaml

from harness import Backend, Proxy, Reply, free_port, wait_until
from harness.proxy import ROOT
from operator_tools import access_lines, code_blocks, metric, one_limit, reload, scrape, wait_for_metric

ALERTS = ROOT / "packaging/alerts.yaml"
MANUAL = (ROOT / "docs/operating.md").read_text()
POLICY = {
    "identity": {"api_key": {"header": "X-API-Key", "query": "key", "unlisted": "reject"}},
    "plans": ["free", "pro"],
    "consumers": {"acme": {"plan": "pro", "api_keys": ["key-of-acme"]}},
    "limits": {"few": {"by": "consumer", "rate": "2/h"}, "wide": {"rate": "100/h"},
               "trial": {"rate": "1/h", "shadow": True}},
    "routes": [{"match": "/orders/{id}", "limits": ["few", "wide", "trial"]}],
}


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "access.log"


@pytest.fixture
def logging_proxy(start_proxy, log_path):
    return start_proxy({**POLICY, "log": {"access": str(log_path)}}, admin=True)


def test_metrics_count_by_limit_route_plan_and_outcome(start_proxy, store):
    proxy = start_proxy({**POLICY, **store, "threads": 2}, admin=True)
    assert proxy.statuses(3, "/orders/7?key=key-of-acme") == [200, 200, 429]
    assert proxy.get("/other", {"X-Status": 404}).status == 404
    assert proxy.get("/other?key=invented").status == 401
    wait_for_metric(proxy, "requests_total", 5)
    reload(proxy, {**POLICY, **store, "threads": 2, "limits": dict(reversed(POLICY["limits"].items()))})
    assert proxy.get("/orders/7?key=key-of-acme").status == 429
    wait_for_metric(proxy, "requests_total", 6)

    place = {"route": "/orders/{id}", "plan": "pro"}
    for limit, outcome, count in [("few", "admitted", 2), ("few", "refused", 2), ("wide", "admitted", 2),
                                  ("wide", "refused", 0), ("trial", "admitted", 1),
                                  ("trial", "shadow_refused", 3)]:
        assert metric(proxy, "decisions_total", limit=limit, outcome=outcome, **place) == count
    assert metric(proxy, "requests_total", result="refused", **place) == 2
    assert metric(proxy, "requests_total", result="admitted", route="", plan="free") == 1
    assert metric(proxy, "requests_total", result="rejected") == 1
    for code, count in {"200": 2, "401": 1, "404": 1, "429": 2}.items():
        assert metric(proxy, "responses_total", code=code) == count
    assert metric(proxy, "request_duration_seconds_bucket", le="+Inf") == 6
    assert metric(proxy, "decision_duration_seconds_count") == 4
    assert metric(proxy, "upstream_duration_seconds_count") == 3
    assert metric(proxy, "table_keys") >= 1
    wait_for_metric(proxy, "connections", 0)


def test_metrics_pass_promtool_and_are_the_ones_that_the_manual_and_the_alerts_name(start_proxy, own):
    identity = {"user": {"jwt": {"jwks_url": own(Backend()).url}}}
    routes = [{"match": "/주문/*", "limits": ["few"]}, {"match": '/say/"a"', "limits": ["few"]}]
    proxy = start_proxy({"identity": identity, "limits": {"few": {"rate": "9/h"}}, "routes": routes},
                        admin=True)
    proxy.get("/%EC%A3%BC%EB%AC%B8/client-text")
    proxy.get("/say/%22a%22", {"X-Odd": "client-text", "Host": "client-text"})
    wait_for_metric(proxy, "decisions_total", 2)
    text = scrape(proxy)
    promtool("check", "metrics", text=text)
    assert 'route="/주문/*"' in text and r'route="/say/\"a\""' in text and "client-text" not in text
    families = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert families == set(re.findall(r"`(penstock_\w+)`", MANUAL))
    assert set(re.findall(r"(?<!:)penstock_\w+", ALERTS.read_text())) <= families


@pytest.mark.parametrize("on_failure, status, outcome", [("allow", 200, "failed_open"),
                                                         ("deny", 503, "failed_closed")])
def test_metrics_show_a_lost_store(start_proxy, redis_server, on_failure, status, outcome):
    store = {"redis": redis_server.url, "on_failure": on_failure, "timeout": "10s"}
    proxy = start_proxy({**one_limit(rate="9/h"), "store": store}, admin=True)
    assert metric(proxy, "store_up") == 1
    redis_server.stop()
    wait_for_metric(proxy, "store_up", 0)
    assert proxy.get().status == status
    wait_for_metric(proxy, "decisions_total", 1, outcome=outcome)


def test_metrics_and_the_access_log_show_a_dead_upstream(start_proxy, log_path):
    upstreams = {"api": f"http://127.0.0.1:{free_port()}"}
    proxy = start_proxy({**one_limit(rate="9/h"), "upstream": "api", "upstreams": upstreams,
                         "log": {"access": str(log_path)}}, admin=True)
    assert proxy.get().status == 502
    wait_for_metric(proxy, "upstream_requests_total", 1, upstream="api", fault="connect")
    [line] = access_lines(log_path, 1)
    assert (line["status"], line["upstream"], line["upstream_fault"]) == (502, "api", "connect")


def test_the_alerts_fire_on_a_rise_in_refusals_and_on_a_lost_store(tmp_path):
    def case(alert, minute, *series):
        return {"interval": "1m",
                "input_series": [{"series": name, "values": values} for name, values in series],
                "promql_expr_test": [
                    {"expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)',
                     "eval_time": f"{at}m", "exp_samples": [{"labels": "{}", "value": firing}]}
                    for at, firing in ((minute - 1, 0), (minute + 20, 1))]}

    requests = 'penstock_requests_total{{job="p", result="{}"}}'.format
    tests = [
        # A steady 9% is usual for this API; after two hours it becomes 33%.
        case("PenstockRefusalsRising", 120, (requests("admitted"), "0+1000x150"),
             (requests("refused"), "0+100x120 12500+500x29")),
        case("PenstockStoreLost", 10, ('penstock_store_up{instance="a"}', "1+0x10 0+0x30")),
    ]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yaml")


def test_the_access_log_says_which_limit_refused_whom(logging_proxy, log_path):
    assert logging_proxy.statuses(3, "/orders/7?key=key-of-acme", {"User-Agent": "test"}) == [200, 200, 429]
    first, second, third = access_lines(log_path, 3)
    expected = {"ip": "127.0.0.1", "method": "GET", "host": "api.test", "path": "/orders/7", "status": 200,
                "result": "admitted", "route": "/orders/{id}", "plan": "pro", "consumer": "acme", "bytes": 2}
    assert {name: first[name] for name in expected} == expected
    assert abs(datetime.datetime.fromisoformat(first["time"]).timestamp() - time.time()) < 60
    assert 0 < first["upstream_time"] <= first["duration"]
    assert "shadow_refused_by" not in first and "refused_by" not in second
    assert second["shadow_refused_by"] == ["trial"]
    assert (third["status"], third["result"], third["refused_by"]) == (429, "refused", ["few"])
    assert 1700 < third["retry_after"] <= 1800
    assert set(third) - {"shadow_refused_by"} == set(json.loads(code_blocks("operating.md", "json")[0]))
    assert all(f"`{name}`" in MANUAL for name in first)
    usage = logging_proxy.admin("GET", f"/api/usage?limit=few&digest={third['clients']['few']}")
    assert usage.json()["remaining"] == 0


def test_the_full_example_runs_whole_and_shows_no_secret(start_proxy, backend, redis_server):
    secret, admin_port = "secret-that-signs-the-tokens-0123456789", free_port()
    token = jwt.encode({"sub": "user-of-the-token", "plan": "pro", "exp": time.time() + 600}, secret)
    text = re.sub(r"http://(api:3000|s\d:80)", backend.url, (ROOT / "config/full.yaml").read_text())
    text = text.replace(f', "{backend.url}"', "").replace("[k-1,", "[key-of-acme,")
    text = text.replace("timeout: 250ms", "timeout: 10s")
    redis_server.client.config_set("requirepass", "password-of-redis")
    port = free_port()
    proxy = start_proxy(text, port=port, env={
        "JWT_SECRET": secret, "ADMIN_TOKEN": Proxy.ADMIN_TOKEN, "PENSTOCK_LOG_LEVEL": "debug",
        "REDIS_URL": f"redis://:password-of-redis@{redis_server.address}",
        "PENSTOCK_LISTEN": f"127.0.0.1:{port}", "PENSTOCK_ADMIN_LISTEN": f"127.0.0.1:{admin_port}"})
    proxy.admin_port = admin_port
    backend.handler = lambda request: Reply(401 if request.target == "/login" else 200,
                                            body={"usage": {"total_tokens": 7}})

    for fields in ({"X-API-Key": "key-of-acme"}, {"X-API-Key": "invented-key"},
                   {"Authorization": f"Bearer {token}"}, {"Authorization": f"Bearer {token[:-4]}AAAA"}):
        assert proxy.get("/health", fields).status == 200
        assert proxy.get("/search/a?api_key=key-in-a-query", fields).status == 200
        assert proxy.post("/projects/7/export", fields).status == 200
        assert proxy.post("/chat", fields, {"model": "large"}).status == 200
    login = {"username": "name-in-a-body", "password": "password-in-a-body"}
    assert [proxy.post("/login", body=login).status for _ in range(6)] == [401] * 5 + [429]
    usage = "/api/usage?limit=login-guess&key=name-in-a-body&key=127.0.0.1"
    assert proxy.admin("DELETE", usage).status == 204
    assert proxy.post("/login", body=login).status == 401
    assert proxy.admin("PUT", "/api/consumers/new", {"api_keys": ["key-from-the-api"]}).status == 200
    reload(proxy, None)

    wait_for_metric(proxy, "requests_total", 23)
    assert metric(proxy, "store_fallbacks_total") == 0
    for limit in yaml.safe_load(text)["limits"]:
        assert metric(proxy, "decisions_total", limit=limit, outcome="admitted") > 0, limit
    shown = scrape(proxy) + proxy.admin("GET", "/api/overview").text
    proxy.stop()
    assert proxy.log.count('{"time":') == 23
    for hidden in (secret, *token.split(".")[1:], "user-of-the-token", Proxy.ADMIN_TOKEN, "password-of-redis",
                   "key-of-acme", "invented-key", "key-in-a-query", "key-from-the-api", *login.values()):
        assert hidden not in shown + proxy.log


def test_a_clients_text_stays_text_in_the_access_log(logging_proxy, log_path):
    logging_proxy.get('/a","status":1,"b":"%0A', {"User-Agent": 'x"}\t{\\\xff'})
    with logging_proxy.connect() as wire:
        wire.send("\x16\x03\x01 not HTTP\r\n\r\n")
        assert wire.read_response().status == 400
    odd, unreadable = access_lines(log_path, 2)
    assert (odd["path"], odd["user_agent"]) == ('/a","status":1,"b":"%0A', 'x"}\t{\\\ufffd')
    assert (unreadable["status"], unreadable["result"], unreadable["ip"]) == (400, "rejected", "127.0.0.1")


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGHUP, None])
def test_the_access_log_can_be_rotated(logging_proxy, log_path, number):
    logging_proxy.get("/before")
    access_lines(log_path, 1)
    rotated = log_path.rename(log_path.with_suffix(".1"))
    if number:
        logging_proxy.signal(number)
        wait_until(log_path.exists)
    logging_proxy.get("/after")
    assert [line["path"] for line in access_lines(log_path, 1)] == ["/after"]
    assert [line["path"] for line in access_lines(rotated, 1)] == ["/before"]


def test_a_reload_turns_the_access_log_on_and_exit_writes_its_last_line(start_proxy):
    proxy = start_proxy(POLICY)
    proxy.get("/unlogged")
    reload(proxy, {**POLICY, "log": {"access": "stdout"}})
    proxy.get("/logged")
    assert proxy.stop() == 0
    lines = [json.loads(line) for line in proxy.log.splitlines() if line.startswith("{")]
    assert [line["path"] for line in lines] == ["/logged"]


def test_a_log_that_nobody_reads_holds_up_neither_requests_nor_the_exit(start_proxy, log_path):
    os.mkfifo(log_path)
    with open(os.open(log_path, os.O_RDONLY | os.O_NONBLOCK), "rb"):
        proxy = start_proxy({**one_limit(rate="1/h"), "log": {"access": str(log_path)}}, admin=True)
        with proxy.connect() as wire:
            for _ in range(2000):
                assert wire.request("GET", "/" + "x" * 7000).status in (200, 429)
        assert 0 < wait_until(lambda: metric(proxy, "access_log_dropped_lines_total")) < 2000
        assert proxy.stop() == 0


def test_a_full_disk_is_said_once_and_its_lines_are_counted(start_proxy):
    proxy = start_proxy({**POLICY, "log": {"access": "/dev/full"}}, admin=True)
    for count in (1, 2):
        assert proxy.get().status == 200
        wait_for_metric(proxy, "access_log_dropped_lines_total", count)
    proxy.wait_for_log("No space left")
    assert proxy.log.count("No space left") == 1
