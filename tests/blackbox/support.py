"""Small pieces that the gateway and limit tests share."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness.process import PATIENCE

OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HOLD = {"X-Hold": "1"}
LOOPBACK_TRUSTED = {"trusted_proxies": ["127.0.0.1/32"]}
REFUSING_ALGORITHMS = ["token_bucket", "fixed_window", "sliding_window", "sliding_log"]


def always(**limits):
    """The configuration that puts these limits on every request."""
    return {"limits": limits, "always": list(limits)}


def on_own_routes(limits):
    return {"limits": limits, "routes": [{"match": f"/{name}", "limits": [name]} for name in limits]}


def answering(response):
    """For a RawBackend: these bytes for each request, on a connection that stays open."""
    def serve(wire):
        while True:
            wire.read_request()
            wire.send(response)
    return serve


def answering_once(response):
    """For a RawBackend: these bytes, and then a close."""
    def serve(wire):
        wire.read_request()
        wire.send(response)
    return serve


def assert_problem(response, *statuses):
    """The proxy's own answer, with one of these statuses."""
    assert response.status in statuses
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == response.status
    assert response.status >= 500 or "Date" in response.headers


def assert_rejected(proxy, request, *statuses):
    with proxy.connect() as client:
        client.send(request)
        assert_problem(client.read_response(), *statuses)
        assert client.is_closed()


def remaining(response, limit="api"):
    return response.members()[limit]["a"]


def in_parallel(function, items):
    items = list(items)
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def sleep_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def avoid_window_edge(period=60, needed=5):
    """Waits, if need be, until the next `needed` seconds lie within one window of `period` seconds."""
    left = period - time.time() % period
    if left < needed:
        time.sleep(left + 0.01)


def curl(*arguments):
    """Its standard output."""
    command = ["curl", "--disable", "--silent", "--show-error", "--noproxy", "*", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout
