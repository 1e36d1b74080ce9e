"""Limits that depend on the response: `count`, `ban` and `charge`."""

import gzip
import json
import queue
import time
import zlib
from collections import Counter

import pytest

from harness import Reply, wait_until
from support import HOLD, always, remaining, sleep_until

WRONG = {"X-Status": 401}
GUESSES = {"algorithm": "sliding_log", "rate": "3/h", "count": [401, 403]}


def statuses(proxy, *wanted):
    """Asks the backend for each status, on one connection."""
    with proxy.connect() as client:
        return [client.request("GET", "/", {"X-Status": status}).status for status in wanted]


@pytest.mark.parametrize("algorithm", ["token_bucket", "sliding_log"])
@pytest.mark.parametrize("count", [[401, 403], ["4xx"], {"except": ["2xx", 302]}], ids=str)
def test_only_the_named_statuses_count(start_proxy, store, count, algorithm):
    proxy = start_proxy({**always(api={**GUESSES, "algorithm": algorithm, "count": count}), **store})
    free = [200, 302, 200, 200]
    wanted = [*free, 401, 403, *free, 401]
    assert statuses(proxy, *wanted, 200) == [*wanted, 429]


def test_parallel_guesses_cannot_beat_the_count(own, start_proxy, backend, store):
    proxy = start_proxy({**always(api=GUESSES), **store})
    clients = [own(proxy.connect()) for _ in range(12)]
    for client in clients:
        client.send_request(headers={**WRONG, **HOLD})
    backend.wait_for_requests(3)
    backend.release()
    assert Counter(client.read_response().status for client in clients) == {401: 3, 429: 9}


def test_hanging_up_before_the_status_earns_no_refund(start_proxy, backend, store):
    proxy = start_proxy({**always(api={**GUESSES, "rate": "1/h"}, slot={"in_flight": 1}), **store})
    with proxy.connect() as client:
        client.send_request(headers=HOLD)
        backend.wait_for_requests(1)
    # The slot comes free when the proxy has given the request up.
    wait_until(lambda: "slot" not in proxy.get().json()["violated-policies"], interval=0.1)
    backend.release()
    assert proxy.get().status == 429


def test_ban_covers_the_limit_s_routes_and_retries_do_not_extend_it(start_proxy, store):
    routes = [{"match": path, "limits": ["api"]} for path in ("/login", "/reset")]
    limits = {"api": {"algorithm": "sliding_log", "rate": "2/s", "ban": "3s"}}
    proxy = start_proxy({"limits": limits, "routes": routes, **store})
    refused = wait_until(lambda: (response := proxy.get("/login")).status == 429 and response, interval=0)
    banned_at = time.monotonic()
    assert refused.headers["Retry-After"] == "3"
    sleep_until(banned_at + 1.2)
    again = proxy.get("/reset")
    assert (again.status, remaining(again)) == (429, 0) and again.headers["Retry-After"] in ("1", "2")
    assert [proxy.get("/other").status, proxy.get("/login", source="127.0.0.2").status] == [200, 200]
    sleep_until(banned_at + 3)
    assert proxy.get("/login").status == 200


def test_failed_logins_lead_to_a_ban(start_proxy, store):
    proxy = start_proxy({**always(api={**GUESSES, "ban": "1d"}), **store})
    assert statuses(proxy, 401, 401, 401) == [401] * 3
    wait_until(lambda: int(proxy.get().headers["Retry-After"]) > 86000)


def test_good_logins_in_parallel_lead_to_no_ban(own, start_proxy, backend, store):
    proxy = start_proxy({**always(api={**GUESSES, "ban": "1d"}), **store})
    clients = [own(proxy.connect()) for _ in range(3)]
    for client in clients:
        client.send_request(headers=HOLD)
    backend.wait_for_requests(3)
    assert proxy.statuses(2) == [429, 429]
    backend.release()
    assert [client.read_response().status for client in clients] == [200] * 3
    wait_until(lambda: proxy.get().status == 200)


JSON = {"Content-Type": "application/json"}
EVENTS = {"Content-Type": "text/event-stream"}
GZIP = {"Content-Encoding": "gzip"}


def usage(tokens):
    return json.dumps(
        {"text": 'not this: "usage": {"total_tokens": 1}', "usage": {"total_tokens": tokens}}
    ).encode()


def event(data):
    return b"data: " + data + b"\n\n"


def in_pieces(data, size):
    return (data[at:at + size] for at in range(0, len(data), size))


def gzipped_as_it_goes(pieces):
    packer = zlib.compressobj(wbits=31)
    for piece in pieces:
        yield packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH)
    yield packer.flush()


STREAM = [event(usage(5)), event(b'{"usage": null}'), event(usage(70)), event(b"{}"), event(b"[DONE]")]
ANSWERS = {
    "JSON": (JSON, usage(70), 70),
    "above the reserve": (JSON, usage(450), 450),
    "zero": (JSON, usage(0), 0),
    "a byte at a time": (JSON, lambda: in_pieces(usage(70), 1), 70),
    "after megabytes": (JSON, b'{"data": [' + b'{"a": 1.5},' * 300_000 + b"0], " + usage(70)[1:], 70),
    "gzip": ({**JSON, **GZIP}, gzip.compress(usage(70)), 70),
    "events": (EVENTS, lambda: iter(STREAM), 70),
    "events in pieces, with CRLF": (
        EVENTS,
        lambda: in_pieces(b"".join(STREAM).replace(b"\n", b"\r\n"), 7),
        70,
    ),
    "events in gzip": ({**EVENTS, **GZIP}, lambda: gzipped_as_it_goes(STREAM), 70),
    "no figure": (JSON, b'{"total_tokens": 3, "other": {"usage": {"total_tokens": 4}}}', 100),
    "negative figure": (JSON, usage(-500), 100),
    "not JSON": (JSON, b"<html>", 100),
    "broken gzip": ({**JSON, **GZIP}, b"not gzip", 100),
}


@pytest.fixture
def start_budget(start_proxy, store):
    """A proxy with 10,000 tokens that do not come back within a test. Each request reserves 100."""
    def start(**source):
        limit = {"rate": "1/d", "burst": 10_000, "by": "header.X-Key", "charge": {**source, "reserve": 100}}
        return start_proxy({**always(api=limit), **store})
    return start


def assert_spent(proxy, backend, tokens, key="a"):
    """Looks with requests that cost nothing in the end, as settling may trail the response."""
    backend.handler = lambda _: Reply(headers={**JSON, "X-Cost": 0}, body=usage(0))
    seen = []

    def settled():
        seen.append(10_000 - remaining(proxy.get("/", {"X-Key": key})))
        return seen[-1] == tokens

    wait_until(settled, timeout=5, what=(key, tokens, seen), interval=0.1)


def test_charge_is_read_from_the_body_which_passes_unchanged(start_budget, backend):
    proxy = start_budget(json="usage.total_tokens")
    for name, (headers, body, tokens) in ANSWERS.items():
        backend.handler = lambda _: Reply(headers=headers, body=body() if callable(body) else body)
        assert proxy.get("/", {"X-Key": name}).body == (b"".join(body()) if callable(body) else body)
        assert_spent(proxy, backend, tokens, name)


def test_charge_is_read_from_a_header(start_budget, backend):
    proxy = start_budget(header="X-Cost")
    for key, (figure, tokens) in enumerate([(7, 7), (450, 450), ("many", 100), (-5, 100), (None, 100)]):
        backend.handler = lambda _: Reply(headers={} if figure is None else {"x-cost": figure})
        proxy.get("/", {"X-Key": key})
        assert_spent(proxy, backend, tokens, key)


def test_charge_may_overdraw(start_budget, backend):
    backend.handler = lambda _: Reply(headers={"X-Cost": 10_050})
    proxy = start_budget(header="X-Cost")
    assert statuses(proxy, 200, 200) == [200, 429]
    refused = proxy.get()
    assert remaining(refused) == 0
    assert int(refused.headers["Retry-After"]) == pytest.approx(150 * 86400, abs=60)


@pytest.mark.parametrize(
    "accepted, offered",
    [
        ("br, gzip, zstd", {"gzip"}),
        ("br", {"identity", None}),
        ("gzip;q=0, br", {"identity", None}),
        ("*", {"gzip", "identity"}),
    ],
)
def test_upstream_is_offered_no_coding_that_would_hide_the_figure(start_proxy, backend, accepted, offered):
    proxy = start_proxy(
        always(api={"quota": "1000/day", "charge": {"json": "usage.total_tokens", "reserve": 1}})
    )
    proxy.get("/", {"Accept-Encoding": accepted})
    assert backend.last.headers.get("Accept-Encoding") in offered


@pytest.mark.parametrize("when", ["before the head", "within the stream"])
def test_hanging_up_does_not_hide_the_figure(start_budget, backend, when):
    pieces = queue.Queue()

    def answer(_):
        if when == "before the head":
            pieces.get()
        return Reply(headers=EVENTS, body=(piece for piece in iter(pieces.get, None)))

    backend.handler = answer
    proxy = start_budget(json="usage.total_tokens")
    with proxy.connect() as client:
        client.send_request(headers={"X-Key": "a"})
        backend.wait_for_requests(1)
        if when == "within the stream":
            pieces.put(event(b"{}"))
            client.read_until(event(b"{}"))
    time.sleep(1.3)  # Past the second of grace that a half-closed client gets.
    for piece in (event(b"{}"), event(usage(700)), None):
        pieces.put(piece)
    assert_spent(proxy, backend, 700)


@pytest.mark.parametrize("limit, reserve, cost, left, reset", [
    ({"rate": "60/min"}, 1, 500, 0, 500),
    ({"rate": "60/min"}, 50, 10, 50, 10),
    ({"rate": "60/min"}, 60, 10, 50, 10),
    ({"rate": "60/min", "algorithm": "leaky_bucket"}, 1, 500, 0, 500),
    ({"rate": "60/min", "algorithm": "sliding_log"}, 60, 10, 50, 60),
    ({"rate": "60/min", "algorithm": "sliding_log"}, 10, 0, 60, 0),
], ids=str)
def test_the_fields_show_the_final_cost(start_proxy, backend, store, limit, reserve, cost, left, reset):
    charge = {"header": "X-Cost", "reserve": reserve}
    proxy = start_proxy({**always(api={**limit, "charge": charge}), **store})
    backend.handler = lambda _: Reply(headers={"X-Cost": cost})
    before = time.time()
    response = proxy.get()
    assert remaining(response) == left
    assert reset <= response.members()["api"]["t"] <= reset + int(time.time() - before)
    assert before + reset - 0.1 <= int(response.headers["X-RateLimit-Reset"]) <= time.time() + reset + 1


@pytest.mark.parametrize("algorithm, windows", [("fixed_window", 1), ("sliding_window", 2)])
def test_an_overdraft_past_a_window_s_edge_moves_the_reset(start_proxy, backend, store, algorithm, windows):
    limit = {"algorithm": algorithm, "rate": "60/2s", "charge": {"header": "X-Cost", "reserve": 1}}
    proxy = start_proxy({**always(api=limit), **store})
    edges = []

    def answer_in_the_next_window(_):
        edges.append(time.time() // 2 * 2 + 2)
        time.sleep(edges[0] + 0.1 - time.time())
        return Reply(headers={"X-Cost": 500})

    backend.handler = answer_in_the_next_window
    assert int(proxy.get().headers["X-RateLimit-Reset"]) == edges[0] + 2 * windows
