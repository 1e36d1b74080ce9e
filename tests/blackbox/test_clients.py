"""Real clients, set up as docs/clients.md says, get through after one wait."""

import os
import re
import subprocess
import sys

import pytest
import urllib3

from harness import Reply
from harness.process import PATIENCE
from harness.proxy import ROOT
from support import always, curl

ONE_IN_TWO_SECONDS = always(api={"rate": "1/2s"})


@pytest.fixture(autouse=True)
def no_forward_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def documented(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)[1]


def run_example(proxy, count):
    command = [sys.executable, ROOT / "docs/examples/client.py", proxy.url, str(count)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def test_curl_and_urllib3_need_one_retry(start_proxy, backend, store):
    proxy = start_proxy({**ONE_IN_TWO_SECONDS, **store})
    assert proxy.statuses(2) == [200, 429]
    # Left to itself, curl would come back after one second, and urllib3 at once.
    assert curl("--fail", "--retry", 1, proxy.url) == b"ok"
    response = urllib3.PoolManager(retries=urllib3.Retry(total=1)).request("GET", proxy.url)
    assert (response.status, [earlier.status for earlier in response.retries.history]) == (200, [429])
    assert len(backend.requests) == 3


def test_documented_settings_work(start_proxy):
    proxy = start_proxy(always(api={"rate": "1/s"}))
    proxy.get()
    environment = {**os.environ, "URL": proxy.url}
    assert subprocess.check_output(documented("sh"), shell=True, env=environment, timeout=PATIENCE) == b"ok"
    names = {"url": proxy.url}
    exec(documented("python"), names)
    assert names["response"].data == b"ok"


def test_example_client_paces_itself(start_proxy, backend):
    result = run_example(start_proxy(always(api={"rate": "4/s"})), 7)
    assert (result.returncode, result.stderr, len(backend.requests)) == (0, "", 7)


def test_example_client_waits_out_a_refusal(start_proxy):
    result = run_example(start_proxy({**ONE_IN_TWO_SECONDS, "headers": []}), 2)
    assert (result.returncode, result.stderr.count("retrying")) == (0, 1)


def test_example_client_gives_up_on_a_long_wait(start_proxy):
    result = run_example(start_proxy({**always(api={"rate": "1/d"}), "headers": []}), 2)
    assert result.returncode == 1 and "429" in result.stderr and "retrying" not in result.stderr


def test_example_client_backs_off_after_server_errors(gateway, backend):
    backend.handler = lambda _: Reply(503 if len(backend.requests) < 3 else 200)
    assert (run_example(gateway, 1).returncode, len(backend.requests)) == (0, 3)
