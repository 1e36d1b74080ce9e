"""Peers that are slow or silent, too many of them, and the end of the process."""

import resource
import signal
import threading
import time

import pytest

from harness import RawBackend, Reply, wait_until
from harness.process import accepts
from support import CHUNKED, HOLD, OK, always, answering, assert_problem


def test_head_has_one_deadline_however_it_trickles(start_proxy):
    with start_proxy({"timeouts": {"head": "500ms"}}).connect() as client:
        client.send("GET / HTTP/1.1\r\nHost: a\r\nX-Slow: ")
        wait_until(lambda: client.send("x") or not client.is_silent(0.1))
        assert_problem(client.read_response(), 408)
        assert client.is_closed()


def test_connection_that_never_speaks_is_closed(start_proxy):
    with start_proxy({"timeouts": {"head": "300ms", "idle": "300ms"}}).connect() as client:
        assert client.read_to_end()[:12] in (b"", b"HTTP/1.1 408")


def test_idle_connection_is_closed_without_a_word(start_proxy):
    with start_proxy({"timeouts": {"idle": "300ms"}}).connect() as client:
        client.request()
        assert client.read_to_end() == b""


def test_stalled_upload_gets_408(start_proxy, backend):
    with start_proxy({"timeouts": {"body": "300ms"}}).connect() as client:
        assert_problem(client.request("POST", "/", {"Content-Length": 10}, b"half"), 408)
        assert client.is_closed()
    backend.wait_until_idle()
    assert not backend.requests


def test_deadlines_measure_silence_and_not_the_whole_exchange(start_proxy, backend):
    def slowly():
        for _ in range(15):
            time.sleep(0.1)
            yield b"x"

    backend.handler = lambda _: Reply(body=slowly())
    proxy = start_proxy({
        "timeouts": {name: "1s" for name in ("head", "body", "send", "idle")},
        "upstream": "api", "upstreams": {"api": {"servers": [backend.url], "timeout": "1s"}}})
    with proxy.connect() as client:
        client.send_request("POST", "/", {"Content-Length": 15})
        for piece in slowly():
            client.send(piece)
        assert client.read_response().body == backend.last.body == b"x" * 15


def test_upstream_that_stalls_within_its_body_is_cut_off(own, start_proxy):
    upstream = own(RawBackend(answering(CHUNKED + "2\r\nok\r\n")))
    proxy = start_proxy(
        {"upstream": "api", "upstreams": {"api": {"servers": [upstream.url], "timeout": "1s"}}}
    )
    with pytest.raises(ConnectionError):
        proxy.get()


def test_client_that_never_reads_is_cut_off_and_frees_its_slot(start_proxy, backend, store):
    backend.handler = lambda request: Reply(body=bytes(50_000_000 if request.target == "/large" else 1))
    proxy = start_proxy({"timeouts": {"send": "1s"}, **always(api={"in_flight": 1}), **store})
    with proxy.connect() as client:
        client.send_request("GET", "/large")
        head = client.read_response_head()
        assert proxy.get().status == 429
        wait_until(lambda: proxy.get().status == 200, interval=0.1)
        with pytest.raises(ConnectionError):
            client.read_body(head)


def test_tunnel_lives_while_either_side_speaks(in_front_of):
    def serve(wire):
        wire.read_request()
        wire.send("HTTP/1.1 101 Switch\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
        wire.read_until(b"!")
        wire.send("heard")
        wire.is_closed()

    proxy = in_front_of(serve, {"timeouts": {"tunnel": "1s"}})
    with proxy.connect() as client:
        assert client.request("GET", "/", {"Connection": "upgrade", "Upgrade": "websocket"}).status == 101
        for letter in "fifteen letters!":
            time.sleep(0.1)
            client.send(letter)
        assert client.read(5) == b"heard"
        assert client.is_closed()
    proxy.upstream.wait_until_idle()


def test_slow_and_idle_connections_starve_nobody(own, gateway):
    for number in range(300):
        own(gateway.connect()).send("GET / HTTP/1.1\r\nHo" if number % 2 else "")
    assert gateway.statuses(5) == [200] * 5


def test_closed_connections_leave_no_descriptor_behind(gateway):
    gateway.get()
    before = gateway.descriptors()
    for start in (
        "",
        "GET /",
        "nonsense\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx",
    ) * 5:
        with gateway.connect() as client:
            client.send(start)
    gateway.get()
    wait_until(lambda: gateway.descriptors() <= before + 1)


def test_at_the_descriptor_limit_it_serves_whom_it_has_and_does_not_spin(start_proxy):
    proxy = start_proxy({})
    with proxy.connect() as regular:
        assert regular.request().status == 200
        limit = proxy.descriptors() + 20
        resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (limit, limit))
        crowd = [proxy.connect() for _ in range(60)]
        proxy.wait_for_log("open files")
        before = proxy.cpu_seconds()
        time.sleep(1)
        assert proxy.cpu_seconds() - before < 0.2
        assert regular.request().status == 200
    for client in crowd:
        client.close()
    wait_until(lambda: proxy.get().status == 200)


def test_sigterm_lets_running_requests_finish(gateway, backend):
    with gateway.connect() as idle, gateway.connect() as running:
        idle.request()
        running.send_request(headers=HOLD)
        backend.wait_for_requests(2)
        gateway.signal(signal.SIGTERM)
        wait_until(lambda: not accepts(gateway.port))
        assert idle.is_closed()
        assert gateway.running
        backend.release()
        response = running.read_response()
        assert (response.body, response.headers["Connection"]) == (b"ok", "close")
    assert gateway.child.wait(10) == 0


def test_drain_serves_requests_that_wait_their_turn(start_proxy, backend, store):
    proxy = start_proxy({**always(api={"algorithm": "leaky_bucket", "rate": "1/s", "queue": 1}), **store})
    proxy.get()
    with proxy.connect() as waiting:
        waiting.send_request()
        assert waiting.is_silent(0.2) or len(backend.requests) == 2
        proxy.signal(signal.SIGTERM)
        assert waiting.read_response().status == 200
    assert proxy.child.wait(10) == 0


def test_drain_is_bounded(start_proxy, backend):
    proxy = start_proxy({"timeouts": {"drain": "300ms"}})
    with proxy.connect() as client:
        client.send_request(headers=HOLD)
        backend.wait_for_requests(1)
        assert proxy.stop() == 0
        assert client.is_closed()


def test_upstream_s_time_runs_from_the_end_of_the_upload(start_proxy, backend):
    api = {"servers": [backend.url], "timeout": "2s"}
    with start_proxy({"upstream": "api", "upstreams": {"api": api}}).connect() as client:
        client.send_request("POST", "/", {"Content-Length": 2, **HOLD})
        assert client.is_silent(0.2)
        began = time.monotonic()
        client.send("hi")
        assert_problem(client.read_response(), 504)
        assert 1.9 < time.monotonic() - began < 3


def sip(wire):
    """Reads for three seconds, too slowly for the kernel to call the sender's socket writable."""
    for _ in range(30):
        wire.read(40_000)
        time.sleep(0.1)
    return 30 * 40_000


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_client_that_reads_slowly_is_not_silent(start_proxy, backend, framing):
    body = bytes(20_000_000)
    backend.handler = lambda _: Reply(body=body if framing == "length" else iter([body]))
    with start_proxy({"timeouts": {"send": "1500ms"}}).connect() as client:
        client.send_request()
        client.read_response_head()
        assert client.read(len(body) - sip(client))


def test_upstream_that_reads_slowly_is_not_silent(own, start_proxy):
    def serve(wire):
        wire.read_request_head()
        wire.read(20_000_000 - sip(wire))
        wire.send(OK)

    api = {"servers": [own(RawBackend(serve)).url], "timeout": "1500ms"}
    proxy = start_proxy({"upstream": "api", "upstreams": {"api": api}})
    assert proxy.post(body=bytes(20_000_000)).text == "ok"


def test_upstream_that_never_reads_gets_504(own, start_proxy):
    done = threading.Event()
    api = {"servers": [own(RawBackend(lambda _: done.wait(20))).url], "timeout": "500ms"}
    proxy = start_proxy({"upstream": "api", "upstreams": {"api": api}})
    assert_problem(proxy.post(body=bytes(20_000_000)), 504)
    done.set()


def test_drain_finishes_the_requests_of_every_thread(own, start_proxy, backend):
    proxy = start_proxy({"threads": 4})
    clients = [own(proxy.connect()) for _ in range(12)]
    for client in clients:
        client.send_request(headers=HOLD)
    backend.wait_for_requests(len(clients))
    proxy.signal(signal.SIGTERM)
    wait_until(lambda: not accepts(proxy.port))
    backend.release()
    assert [client.read_response().body for client in clients] == [b"ok"] * len(clients)
    assert proxy.child.wait(10) == 0
