"""Keep-alive on both sides, pipelining, and the one safe retry (RFC 9112, 9)."""

import socket
import time

import pytest

from harness import Reply, wait_until
from support import CHUNKED, HOLD, OK, always, answering, assert_problem, remaining


def test_clients_share_one_upstream_connection(gateway, backend):
    assert gateway.statuses(5, headers={"Connection": "close"}) == [200] * 5
    assert len(backend.connections) == 1


def test_nothing_is_processed_after_close(gateway, backend):
    with gateway.connect() as client:
        client.send(
            "GET /a HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\nGET /b HTTP/1.1\r\nHost: a\r\n\r\n"
        )
        assert client.read_response().headers["Connection"] == "close"
        assert client.read_to_end() == b""
    assert [request.target for request in backend.requests] == ["/a"]


def test_upstream_s_close_ends_only_its_own_connection(in_front_of):
    proxy = in_front_of(answering(OK.replace("OK", "OK\r\nConnection: close")))
    with proxy.connect() as client:
        assert [client.request().status for _ in range(2)] == [200, 200]
    assert len(proxy.upstream.connections) == 2


def test_http_1_0_closes_unless_keep_alive_is_agreed(gateway):
    with gateway.connect() as client:
        client.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        assert client.read_response().headers["Connection"] == "keep-alive"
        client.send("GET / HTTP/1.0\r\n\r\n")
        assert client.read_response().body == b"ok"
        assert client.is_closed()


def test_http_1_0_gets_no_chunks(in_front_of):
    with in_front_of(answering(CHUNKED + "2\r\nok\r\n0\r\n\r\n")).connect() as client:
        client.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        response = client.read_response()
    assert response.body == b"ok" and "Transfer-Encoding" not in response.headers


def test_pipelined_requests_are_answered_in_order(start_proxy, backend, store):
    backend.handler = lambda request: Reply(body=request.target.encode() + request.body)
    proxy = start_proxy(
        {"limits": {"api": {"rate": "1/h"}}, "routes": [{"match": "/few", "limits": ["api"]}], **store}
    )
    with proxy.connect() as client:
        client.send("".join(
            f"POST /{n} HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n!GET /few HTTP/1.1\r\nHost: a\r\n\r\n"
            for n in range(100)))
        for n in range(100):
            assert client.read_response().text == f"/{n}!"
            assert client.read_response().status == (429 if n else 200)


def test_half_closed_client_still_gets_its_answer(gateway, backend):
    with gateway.connect() as client:
        client.send_request(headers=HOLD)
        client.socket.shutdown(socket.SHUT_WR)
        backend.wait_for_requests(1)
        time.sleep(0.1)
        backend.release()
        assert client.read_response().body == b"ok"


@pytest.mark.parametrize("answer", ["", CHUNKED + "2\r\nok\r\n"], ids=["before the head", "within the body"])
def test_client_that_leaves_frees_its_upstream_request(in_front_of, store, answer):
    def serve(wire):
        wire.send(answer if "X-Hold" in wire.read_request().headers else OK)
        wire.is_closed()

    proxy = in_front_of(serve, {**always(api={"in_flight": 1}), **store})
    with proxy.connect() as client:
        client.send_request(headers=HOLD)
        proxy.upstream.wait_for_connections(1)
        assert proxy.get().status == 429
    proxy.upstream.wait_until_idle()
    wait_until(lambda: proxy.get().status == 200)


def test_half_read_response_is_not_given_to_the_next_client(gateway, backend):
    backend.handler = lambda request: Reply(
        body=bytes(30_000_000) if request.target == "/large" else b"small"
    )
    with gateway.connect() as client:
        client.send_request("GET", "/large")
        client.read_response_head()
    assert [gateway.get().body for _ in range(3)] == [b"small"] * 3


def test_upstream_that_closes_idle_connections_causes_no_502(in_front_of):
    def serve(wire):
        wire.read_request()
        wire.send(OK)
        time.sleep(0.05)

    proxy = in_front_of(serve)
    with proxy.connect() as client:
        for _ in range(4):
            assert client.request("POST", body=b"x").status == 200
            proxy.upstream.wait_until_idle()
            time.sleep(0.1)


def dropping_second_requests(seen, last_words=""):
    def serve(wire):
        seen.append(wire.read_request())
        wire.send(OK)
        seen.append(wire.read_request())
        wire.send(last_words)
    return serve


@pytest.mark.parametrize("method, body", [("GET", None), ("DELETE", None), ("PUT", b"whole")])
def test_idempotent_request_is_retried_and_charged_once(in_front_of, store, method, body):
    seen = []
    proxy = in_front_of(dropping_second_requests(seen), {**always(api={"rate": "10/h"}), **store})
    proxy.get()
    response = proxy.request(method, "/again", body=body)
    assert (response.status, remaining(response)) == (200, 8)
    assert [(request.target, request.body) for request in seen[1:]] == [("/again", body or b"")] * 2


@pytest.mark.parametrize("method, last_words", [("POST", ""), ("PATCH", ""), ("GET", "HTTP/1.1 2")])
def test_request_that_may_have_had_an_effect_is_not_sent_twice(in_front_of, method, last_words):
    seen = []
    proxy = in_front_of(dropping_second_requests(seen, last_words))
    proxy.get()
    assert_problem(proxy.request(method, "/once"), 502)
    assert [request.target for request in seen] == ["/", "/once"]


def test_failed_retry_is_not_retried(in_front_of):
    seen = []

    def serve(wire):
        while (request := wire.read_request()).target == "/":
            wire.send(OK)
        seen.append(request)

    proxy = in_front_of(serve)
    proxy.get()
    assert_problem(proxy.get("/fatal"), 502)
    assert len(seen) == 2


def test_close_with_input_unread_does_not_destroy_the_answer(gateway, backend):
    def answer(_):
        client.send("\r\n")  # As some clients do after a body.
        return Reply(body=bytes(1_000_000))

    backend.handler = answer
    with gateway.connect() as client:
        client.send_request("POST", "/", {"Connection": "close"}, b"x")
        time.sleep(0.3)
        assert len(client.read_response().body) == 1_000_000
