"""Where a message ends (RFC 9112, 6 and 7). Both sides must agree, or one request can hide another."""

import socket
import threading
import time

import pytest

from harness import Closed, RawBackend
from harness.wire import chunk
from support import CHUNKED, OK, answering, answering_once, assert_problem, assert_rejected

POST = "POST / HTTP/1.1\r\nHost: a\r\n"
CHUNKED_POST = POST + "Transfer-Encoding: chunked\r\n\r\n"
HIDDEN = "0\r\n\r\nGET /hidden HTTP/1.1\r\nHost: a\r\n\r\n"


@pytest.mark.parametrize("fields", [
    "Content-Length: 5\r\nTransfer-Encoding: chunked",
    "Transfer-Encoding: chunked\r\nContent-Length: 5",
    "Transfer-Encoding: gzip\r\nContent-Length: 5",
    "Transfer-Encoding: gzip",
    "Transfer-Encoding: identity",
    "Transfer-Encoding: chunked, gzip",
    "Transfer-Encoding: chunked, chunked",
    "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
    "Transfer-Encoding: gzip, chunked",
    "Transfer-Encoding: chunked;x=1",
    "Transfer-Encoding: xchunked",
    "Transfer-Encoding:",
])
def test_unclear_transfer_coding_is_rejected(gateway, backend, fields):
    assert_rejected(gateway, f"{POST}{fields}\r\n\r\n{HIDDEN}", 400, 501)
    assert not backend.connections


@pytest.mark.parametrize("length", [
    "+5", "-5", "0x5", "5 5", "5, 6", "5\r\nContent-Length: 6", "", "five", str(2**64 + 5), "9" * 40,
])
def test_invalid_length_is_rejected(gateway, backend, length):
    assert_rejected(gateway, f"{POST}Content-Length: {length}\r\n\r\n{HIDDEN}", 400)
    assert not backend.connections


def test_http_1_0_has_no_chunks(gateway, backend):
    assert_rejected(gateway, f"POST / HTTP/1.0\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n{HIDDEN}", 400)
    assert not backend.connections


@pytest.mark.parametrize("length", ["5, 5", "5\r\nContent-Length: 5"])
def test_repeated_length_is_rejected_or_written_once(gateway, backend, length):
    with gateway.connect() as client:
        client.send(f"{POST}Content-Length: {length}\r\n\r\nhello")
        status = client.read_response().status
    seen = [(request.headers.all("Content-Length"), request.body) for request in backend.requests]
    assert (status, seen) in [(400, []), (200, [(["5"], b"hello")])]


BAD_CHUNKS = {
    "size overflows": "10000000000000005\r\nhello\r\n0\r\n\r\n",
    "size is not a number": "zz\r\nhello\r\n0\r\n\r\n",
    "size is negative": "-5\r\nhello\r\n0\r\n\r\n",
    "data is longer than its size": "3\r\nhello\r\n0\r\n\r\n",
    "bare LF": "5\nhello\r\n0\r\n\r\n",
    "extension without end": "5;" + "x" * 200_000,
    "trailer without end": "5\r\nhello\r\n0\r\nX-A: " + "x" * 200_000,
    "trailer too long": "5\r\nhello\r\n0\r\nX-A: " + "x" * 70_000 + "\r\n\r\n",
}


@pytest.mark.parametrize("name", BAD_CHUNKS)
def test_bad_chunk_never_becomes_a_whole_request(gateway, backend, name):
    assert_rejected(gateway, CHUNKED_POST + BAD_CHUNKS[name], 400, 413, 431)
    assert not backend.requests


@pytest.mark.parametrize("extension", [";a=b", ';a="b;c"', ';a="b\nc"'])
def test_chunk_extensions_are_not_forwarded(gateway, backend, extension):
    with gateway.connect() as client:
        client.send(f"{CHUNKED_POST}5{extension}\r\nhello\r\n0\r\n\r\n")
        status = client.read_response().status
    # The backend's parser takes no extension, so one that was forwarded fails there.
    bodies = [request.body for request in backend.requests]
    assert (status, bodies) == (200, [b"hello"]) or ("\n" in extension and (status, bodies) == (400, []))


def test_chunked_request_passes_in_any_letter_case(gateway, backend):
    body = chunk("one ") + chunk("two" * 50_000) + chunk("")
    assert gateway.post("/", {"transfer-encoding": "CHUNKED"}, body).status == 200
    assert backend.last.body == b"one " + b"two" * 50_000


def test_empty_chunked_body_may_arrive_in_pieces(gateway, backend):
    with gateway.connect() as client:
        for piece in (CHUNKED_POST, "0", "\r", "\n", "\r"):
            client.send(piece)
            assert client.is_silent(0.02)
        client.send("\n")
        assert client.read_response().status == 200
    assert backend.last.body == b""


def test_request_trailers_are_dropped_and_have_no_effect(gateway, backend):
    with gateway.connect() as client:
        client.send(f"{CHUNKED_POST}2\r\nhi\r\n0\r\nX-Admin: 1\r\nConnection: close\r\n\r\n")
        assert client.read_response().status == 200
        assert "X-Admin" not in backend.last.headers and "X-Admin" not in backend.last.trailers
        assert client.request().status == 200


def test_request_without_framing_has_no_body(gateway, backend):
    with gateway.connect() as client:
        client.send(f"{POST}\r\nGET /next HTTP/1.1\r\nHost: a\r\n\r\n")
        assert [client.read_response().status for _ in range(2)] == [200, 200]
    assert [(request.target, request.body) for request in backend.requests] == [("/", b""), ("/next", b"")]


def test_zero_length_is_kept_for_servers_that_require_it(gateway, backend):
    gateway.post()
    assert backend.last.headers.all("Content-Length") == ["0"]


def test_get_may_have_a_body(gateway, backend):
    assert gateway.get(body=HIDDEN).status == 200
    assert [request.text for request in backend.requests] == [HIDDEN]


@pytest.mark.parametrize("start", [POST + "Content-Length: 9\r\n\r\nhello", CHUNKED_POST + "5\r\nhello\r\n"])
def test_request_cut_short_never_looks_whole(gateway, backend, start):
    with gateway.connect() as client:
        client.send(start)
        backend.wait_for_connections(1)
    backend.wait_until_idle()
    assert not backend.requests


@pytest.mark.parametrize("method, status, field, kept", [
    ("HEAD", 200, "Content-Length: 1234", "1234"),
    ("HEAD", 200, "Transfer-Encoding: chunked", None),
    ("GET", 304, "Content-Length: 1234", "1234"),
    ("GET", 304, "Transfer-Encoding: chunked", None),
    ("GET", 204, "Content-Length: 0", None),
    ("GET", 204, "Content-Length: 5", None),
    ("GET", 204, "Transfer-Encoding: chunked", None),
])
def test_bodyless_response_has_no_body_whatever_its_fields_say(in_front_of, method, status, field, kept):
    proxy = in_front_of(answering(f"HTTP/1.1 {status} Status\r\n{field}\r\n\r\n"))
    with proxy.connect() as client:
        for _ in range(2):
            response = client.request(method)
            assert (response.status, response.headers.get("Content-Length")) == (status, kept)
            assert status != 204 or "Transfer-Encoding" not in response.headers


BAD_RESPONSES = {
    "nothing": "",
    "not HTTP": "SSH-2.0-server\r\n\r\n",
    "half a head": "HTTP/1.1 200 OK\r\nContent-",
    "no space after the status": "HTTP/1.1 200OK\r\nContent-Length: 0\r\n\r\n",
    "nothing after the status": "HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n",
    "status too low": "HTTP/1.1 099 Low\r\nContent-Length: 0\r\n\r\n",
    "status too high": "HTTP/1.1 600 High\r\nContent-Length: 0\r\n\r\n",
    "invalid length": "HTTP/1.1 200 OK\r\nContent-Length: -2\r\n\r\nok",
    "two lengths": "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok",
    "length and chunks": "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n" + CHUNKED[17:] + "2\r\nok\r\n0\r\n\r\n",
    "chunks in HTTP/1.0": CHUNKED.replace("1.1", "1.0") + "2\r\nok\r\n0\r\n\r\n",
    "CR in a value": "HTTP/1.1 200 OK\r\nX-A: b\rSet-Cookie: c\r\nContent-Length: 0\r\n\r\n",
    "head too large": f"HTTP/1.1 200 OK\r\nX-A: {'x' * 200_000}\r\nContent-Length: 0\r\n\r\n",
    "unasked switch": "HTTP/1.1 101 Switch\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
}


@pytest.mark.parametrize("name", BAD_RESPONSES)
def test_invalid_response_gets_502(in_front_of, name):
    proxy = in_front_of(answering_once(BAD_RESPONSES[name]))
    assert_problem(proxy.get(), 502)
    proxy.wait_for_log(proxy.upstream.address)


def test_response_in_an_unknown_coding_never_passes_for_plain(in_front_of):
    response = in_front_of(answering_once("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nxx")).get()
    assert_problem(response, 502)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_response_that_runs_until_close_is_reframed(in_front_of, version):
    proxy = in_front_of(answering_once(f"HTTP/{version} 200 OK\r\n\r\n" + "x" * 100_000))
    with proxy.connect() as client:
        for _ in range(2):
            response = client.request()
            assert (response.line, response.body) == ("HTTP/1.1 200 OK", b"x" * 100_000)


def test_response_with_a_trailer_ends_properly(in_front_of):
    proxy = in_front_of(answering(CHUNKED + "2\r\nok\r\n0\r\nX-Sum: 1\r\nConnection: close\r\n\r\n"))
    with proxy.connect() as client:
        for _ in range(2):
            response = client.request()
            assert response.body == b"ok" and "X-Sum" not in response.headers


@pytest.mark.parametrize(
    "response",
    [
        "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhello",
        CHUNKED + "5\r\nhello\r\n",
        CHUNKED + "5\r\nhello\r\nzz\r\n",
    ],
)
def test_response_cut_short_never_looks_whole(in_front_of, response):
    proxy = in_front_of(answering_once(response))
    try:
        assert_problem(proxy.get(), 502)
    except (Closed, ConnectionResetError):
        pass  # The head had left already, so only a broken connection can tell the client.


@pytest.mark.parametrize("unread", ["", "\r\n"])
def test_response_cut_short_resets_a_client_that_reads_until_close(in_front_of, unread):
    def serve(wire):
        wire.read_request()
        wire.send(CHUNKED + "5\r\nhello\r\n")
        wire.is_closed()

    proxy = in_front_of(serve)
    with proxy.connect() as client:
        client.send("GET / HTTP/1.0\r\n\r\n" + unread)
        client.read_until(b"hello")
        proxy.upstream.close()
        with pytest.raises(ConnectionResetError):
            client.read_to_end()


def test_bytes_after_a_response_are_not_the_next_response(in_front_of):
    proxy = in_front_of(answering(OK + "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"))
    with proxy.connect() as client:
        assert [client.request().body for _ in range(3)] == [b"ok"] * 3
    assert len(proxy.upstream.connections) == 3


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
@pytest.mark.parametrize("size", [2, 500_000])
def test_bytes_not_yet_read_after_a_response_are_not_the_next_response(
        own, start_proxy, authority, secure, size):
    def serve(wire):
        while wire.read_request():
            wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n" + "x" * size)
            wire.send("HTTP/1.1 404 Stray\r\nContent-Length: 0\r\n\r\n")
            wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
            sent.release()

    sent = threading.Semaphore(0)
    upstream = own(RawBackend(serve, tls=authority.issue().server_context() if secure else None))
    api = {"servers": [upstream.url], **({"tls": {"ca": authority.ca}} if secure else {})}
    with start_proxy({"upstream": "api", "upstreams": {"api": api}}).connect() as client:
        for _ in range(5):
            assert client.request().status == 200
            assert sent.acquire(timeout=20)
            time.sleep(0.002)
