"""Reloads and signals."""

import hashlib
import shutil
import signal
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Backend, Reply, fetch, free_port, run_penstock, wait_until
from operator_tools import metric, one_limit, reload, wait_for_metric


def capacity(proxy):
    return int(proxy.get().headers["X-RateLimit-Limit"])


def test_a_spent_limit_stays_spent_when_another_is_added_above_it(start_proxy, store):
    proxy = start_proxy({**one_limit(rate="3/h"), **store})
    assert proxy.statuses(4) == [200, 200, 200, 429]
    limits = {"new": {"rate": "50/h"}, "few": {"rate": "3/h"}}
    reload(proxy, {"limits": limits, "always": ["new", "few"], **store})
    response = proxy.get()
    assert response.status == 429
    assert set(response.members()) == {"new", "few"}


def test_a_spent_limit_follows_a_shorter_period_and_another_algorithm(start_proxy, store):
    proxy = start_proxy({**one_limit(rate="2/h"), **store})
    assert proxy.statuses(3) == [200, 200, 429]
    reload(proxy, {**one_limit(rate="2/2s"), **store})
    time.sleep(2)
    assert proxy.get().status == 200
    for algorithm in ("sliding_log", "fixed_window"):
        reload(proxy, {**one_limit(rate="2/2s", algorithm=algorithm), **store})
        assert proxy.get().status == 200
    assert "WRONGTYPE" not in proxy.log


def test_ten_reloads_under_load_fail_no_request_and_lose_no_count(start_proxy, backend, store):
    def config(count):
        return {**one_limit(rate=f"{count}/day", algorithm="sliding_log"), "threads": 2, **store}

    proxy = start_proxy(config(500_000))
    done = threading.Event()

    def load(keep_alive):
        statuses = []
        with proxy.connect() as wire:
            while not done.is_set():
                statuses.append((wire.request("POST", body=b"x") if keep_alive else proxy.get()).status)
        return statuses

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(load, keep_alive) for keep_alive in (True, True, True, False)]
        try:
            for step in range(1, 11):
                backend.wait_for_requests(len(backend.requests) + 20)
                reload(proxy, config(500_000 + step))
        finally:
            done.set()
    statuses = [status for client in clients for status in client.result()]
    assert set(statuses) == {200}
    assert len(backend.requests) == len(statuses)
    assert int(proxy.get().headers["X-RateLimit-Remaining"]) == 500_010 - len(statuses) - 1


def test_a_running_request_ends_at_its_old_upstream(start_proxy, backend, own):
    proxy = start_proxy(one_limit(rate="100/h"))
    other = own(Backend(lambda _: Reply(body="other")))
    with proxy.connect() as wire:
        wire.send_request(headers={"X-Hold": "1"})
        backend.wait_for_requests(1)
        reload(proxy, {**one_limit(rate="100/h"), "upstream": other.url})
        backend.release()
        assert wire.read_response().text == "ok"
        assert wire.request().text == "other"


def test_a_changed_file_needs_no_signal(start_proxy):
    proxy = start_proxy(one_limit(rate="1000/h"))
    proxy.config_path.write_text(proxy.config_path.read_text().replace("1000/h", "2000/h"))
    proxy.wait_for_log("reloaded")
    assert capacity(proxy) == 2000


def test_a_config_map_that_swaps_its_symlink_is_followed(start_proxy):
    proxy = start_proxy(one_limit(rate="1000/h"))
    text = proxy.config_path.read_text()

    def link(name, target):
        (proxy.directory / "..link").symlink_to(target)
        (proxy.directory / "..link").replace(proxy.directory / name)

    for step, count in enumerate((2000, 3000), 1):
        version = proxy.directory / f"..{count}"
        version.mkdir()
        (version / "penstock.yaml").write_text(text.replace("1000/h", f"{count}/h"))
        link("..data", version.name)
        if step == 1:
            link("penstock.yaml", "..data/penstock.yaml")
        proxy.wait_for_log("reloaded", step)
        assert capacity(proxy) == count


@pytest.mark.parametrize("bad, cause", [
    (one_limit(rate="ten/h"), "penstock.yaml:3:"),
    ({**one_limit(rate="7/h"), "log": {"access": "/nonexistent/access.log"}}, "/nonexistent/access.log"),
])
def test_a_bad_file_keeps_the_old_one_and_says_so(start_proxy, bad, cause):
    proxy = start_proxy(one_limit(rate="1000/h"), admin=True)
    assert metric(proxy, "config_last_reload_successful") == 1
    proxy.reload(bad)
    wait_for_metric(proxy, "config_last_reload_successful", 0)
    proxy.wait_for_log(cause)
    assert metric(proxy, "config_reloads_total", result="failed") == 1
    assert cause in proxy.admin("GET", "/api/overview").json()["config"]["fault"]
    assert capacity(proxy) == 1000

    proxy.write_config(one_limit(rate="2000/h"))
    wait_for_metric(proxy, "config_last_reload_successful", 1)
    assert capacity(proxy) == 2000


def test_a_removed_file_keeps_the_old_one(start_proxy):
    proxy = start_proxy(one_limit(rate="1000/h"), admin=True)
    proxy.config_path.unlink()
    wait_for_metric(proxy, "config_last_reload_successful", 0)
    assert capacity(proxy) == 1000


def test_a_setting_that_needs_a_restart_says_so_and_the_rest_applies(start_proxy):
    proxy = start_proxy(one_limit(rate="1000/h"), admin=True)
    reload(proxy, {**one_limit(rate="2000/h"), "threads": 2, "listen": f"127.0.0.1:{free_port()}"})
    proxy.wait_for_log("need a restart: listen, threads")
    assert capacity(proxy) == 2000
    assert metric(proxy, "config_restart_needed") == 1
    reload(proxy, one_limit(rate="2000/h"))
    assert metric(proxy, "config_restart_needed") == 0


def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(start_proxy, authority, tmp_path):
    paths = {"cert": str(tmp_path / "site.crt"), "key": str(tmp_path / "site.key")}

    def install(cert, key):
        shutil.copy(cert.cert, paths["cert"])
        shutil.copy(key.key, paths["key"])
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(Path(cert.cert).read_text())).digest()

    def served():
        with proxy.connect(tls=authority.client_context()) as wire:
            return hashlib.sha256(wire.socket.getpeercert(binary_form=True)).digest()

    old, new = authority.issue(), authority.issue()
    first = install(old, old)
    port = free_port()
    listen = [{"address": f"127.0.0.1:{port}", "tls": paths}]
    proxy = start_proxy({**one_limit(rate="100/h"), "listen": listen}, port=port, admin=True)
    with proxy.connect(tls=authority.client_context()) as kept:
        install(new, old)
        wait_for_metric(proxy, "config_last_reload_successful", 0)
        assert served() == first
        second = install(new, new)
        wait_for_metric(proxy, "config_last_reload_successful", 1)
        assert served() == second != first
        assert kept.request().status == 200


def test_a_new_admin_token_replaces_the_old(start_proxy):
    proxy = start_proxy(one_limit(rate="1/h"), admin=True)
    reload(proxy, proxy.config_path.read_text().replace(proxy.ADMIN_TOKEN, "new"))
    assert proxy.admin("GET", "/api/overview").status == 401
    assert fetch(proxy.admin_port, "GET", "/api/overview", {"Authorization": "Bearer new"}).status == 200


def test_signals_do_not_stop_a_proxy_that_has_no_file(start_proxy, backend):
    proxy = start_proxy(None, args=["--upstream", backend.url, "--rate", "1/h"])
    assert proxy.get().status == 200
    proxy.signal(signal.SIGUSR1)
    reload(proxy, None)
    assert proxy.get().status == 429


def test_a_draining_proxy_is_alive_but_not_ready_and_a_second_signal_ends_it(start_proxy, backend):
    proxy = start_proxy(one_limit(rate="100/h"), admin=True)
    assert fetch(proxy.admin_port, "GET", "/readyz").status == 200
    with proxy.connect() as wire:
        wire.send_request(headers={"X-Hold": "1"})
        backend.wait_for_requests(1)
        proxy.signal(signal.SIGTERM)
        wait_until(lambda: fetch(proxy.admin_port, "GET", "/readyz").status == 503)
        assert fetch(proxy.admin_port, "GET", "/healthz").status == 200
        proxy.signal(signal.SIGINT)
        assert proxy.child.wait(15) == 0


@pytest.mark.parametrize("admin", [True, False])
def test_the_health_command_tells_a_living_proxy_from_a_dead_one(start_proxy, admin):
    proxy = start_proxy(one_limit(rate="1/h"), admin=admin)
    assert run_penstock("health", "-c", proxy.config_path).returncode == 0
    assert proxy.get().status == 200
    proxy.stop()
    result = run_penstock("health", "-c", proxy.config_path)
    assert result.returncode == 1
    assert "refused" in result.stderr
