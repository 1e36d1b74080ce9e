"""What the proxy accepts as a request head (RFC 9112, 2 to 5)."""

import pytest

from harness import Reply
from support import assert_rejected

MALFORMED = {
    "not HTTP": "hello\r\n\r\n",
    "a TLS handshake": "\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
    "no version": "GET /\r\nHost: a\r\n\r\n",
    "space in the target": "GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
    "control character in the target": "GET /a\x01 HTTP/1.1\r\nHost: a\r\n\r\n",
    "bare LF as line end": "GET / HTTP/1.1\nHost: a\n\n",
    "bare LF after a field": "GET / HTTP/1.1\r\nHost: a\nX-A: b\r\n\r\n",
    "bare CR in a value": "GET / HTTP/1.1\r\nHost: a\r\nX-A: b\rc\r\n\r\n",
    "NUL in a value": "GET / HTTP/1.1\r\nHost: a\r\nX-A: b\0c\r\n\r\n",
    "space before a colon": "GET / HTTP/1.1\r\nHost: a\r\nX-A : b\r\n\r\n",
    "space before the first field": "GET / HTTP/1.1\r\n Host: a\r\n\r\n",
    "fragment in the target": "GET /a#b HTTP/1.1\r\nHost: a\r\n\r\n",
    "field without a colon": "GET / HTTP/1.1\r\nHost: a\r\nX-A\r\n\r\n",
    "field without a name": "GET / HTTP/1.1\r\nHost: a\r\n: b\r\n\r\n",
    "no Host": "GET / HTTP/1.1\r\n\r\n",
    "two Hosts": "GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
    "Host with a space": "GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
    "Host with a path": "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n",
    "Host with a user": "GET / HTTP/1.1\r\nHost: me@a\r\n\r\n",
    "target without a slash": "GET index.html HTTP/1.1\r\nHost: a\r\n\r\n",
    "target with a user": "GET http://me@api.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n",
    "asterisk for GET": "GET * HTTP/1.1\r\nHost: a\r\n\r\n",
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_head_gets_400_and_a_close(gateway, backend, name):
    assert_rejected(gateway, MALFORMED[name], 400)
    assert not backend.connections
    assert gateway.get().status == 200


def test_empty_lines_before_a_request_are_skipped(gateway):
    with gateway.connect() as client:
        for _ in range(2):
            client.send("\r\n\r\n")
            assert client.request().status == 200


def test_head_may_arrive_a_byte_at_a_time(gateway, backend):
    with gateway.connect() as client:
        for letter in "\r\nPOST /slow HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi":
            client.send(letter)
            assert letter == "i" or client.is_silent(0.002)
        assert client.read_response().status == 200
    assert (backend.last.target, backend.last.body) == ("/slow", b"hi")


def test_folded_line_is_rejected_or_unfolded(gateway, backend):
    with gateway.connect() as client:
        client.send("GET / HTTP/1.1\r\nHost: a\r\nX-A: one\r\n two\r\nX-B: three\r\n four\r\n\r\n")
        status = client.read_response().status
    seen = [(request.headers["X-A"], request.headers["X-B"]) for request in backend.requests]
    assert (status, seen) in [(400, []), (200, [("one two", "three four")])]


def test_large_heads_of_real_clients_pass(gateway, backend):
    target = "/search?q=" + "x" * 16000
    headers = [("Cookie", "c=" + "y" * 24000), ("Authorization", "Bearer " + "z" * 12000)]
    headers += [(f"X-{n}", "v") for n in range(200)]
    assert gateway.get(target, headers).status == 200
    assert backend.last.target == target
    assert all(backend.last.headers[name] == value for name, value in headers)


def test_large_response_head_passes(gateway, backend):
    backend.handler = lambda _: Reply(headers={"Content-Security-Policy": "p" * 30000})
    assert gateway.get().headers["Content-Security-Policy"] == "p" * 30000


OVERSIZED = {
    "target just over": (414, f"GET /{'x' * 16384} HTTP/1.1\r\nHost: a\r\n\r\n"),
    "target without end": (414, "GET /" + "x" * 200_000),
    "one field": (431, f"GET / HTTP/1.1\r\nHost: a\r\nX-A: {'x' * 66000}\r\n\r\n"),
    "field without end": (431, "GET / HTTP/1.1\r\nHost: a\r\nX-A: " + "x" * 200_000),
    "sum of fields": (431, "GET / HTTP/1.1\r\nHost: a\r\n" + f"X-A: {'x' * 1000}\r\n" * 66 + "\r\n"),
    "count of fields": (431, "GET / HTTP/1.1\r\nHost: a\r\n" + "X-A: b\r\n" * 256 + "\r\n"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_head_is_refused_at_once(gateway, backend, name):
    status, request = OVERSIZED[name]
    assert_rejected(gateway, request, status)
    assert not backend.connections


@pytest.mark.parametrize("target, forwarded", [
    ("http://named.test/a?b=c", "/a?b=c"),
    ("HTTP://named.test", "/"),
    ("https://named.test?b=c", "/?b=c"),
])
def test_absolute_target_replaces_host(gateway, backend, target, forwarded):
    assert gateway.get(target, {"Host": "other.test"}).status == 200
    assert (backend.last.target, backend.last.headers["Host"]) == (forwarded, "named.test")


@pytest.mark.parametrize(
    "host", ["api.test:8080", "[2001:db8::1]:443", "192.0.2.1", "my_service", "api.test."]
)
def test_valid_hosts_pass(gateway, backend, host):
    assert gateway.get("/", {"Host": host}).status == 200
    assert backend.last.headers.all("Host") == [host]


def test_options_may_ask_about_the_whole_server(gateway, backend):
    assert gateway.request("OPTIONS", "*").status == 200
    assert backend.last.line == "OPTIONS * HTTP/1.1"


def test_connect_is_refused_and_nothing_after_it_is_read(gateway, backend):
    connect = f"CONNECT {backend.address} HTTP/1.1\r\nHost: {backend.address}\r\n\r\n"
    assert_rejected(gateway, connect + "GET / HTTP/1.1\r\nHost: a\r\n\r\n", 405, 501)
    assert not backend.connections


def test_path_and_query_go_upstream_byte_for_byte(gateway, backend):
    targets = ["/A//b/./c/../%7e%41/", "/a%2Fb;v=1", "/?x[]=1&q=a|b&r={%22a%22}", "/a?", "/a?b=c?d=/e+f%20",
               "/a?discount=100%", "/a?q=\\"]
    for target in targets:
        assert gateway.get(target).status == 200, target
    assert [request.target for request in backend.requests] == targets


@pytest.mark.parametrize("target", ["/a%zz", "/a%", "/caf\xc3\xa9?q=\xff", "/a\\b"])
def test_doubtful_target_is_rejected_or_left_alone(gateway, backend, target):
    status = gateway.get(target).status
    assert (status, [request.target for request in backend.requests]) in [(400, []), (200, [target])]


@pytest.mark.parametrize("target", ["/login#x", "/x\\..\\login", "/\\login", "http://api.test/login"])
def test_doubtful_target_escapes_no_limit(start_proxy, target):
    proxy = start_proxy(
        {"limits": {"login": {"rate": "1/h"}}, "routes": [{"match": "/login", "limits": ["login"]}]}
    )
    assert proxy.get("/login").status == 200
    assert proxy.get(target).status in (400, 429)


def test_higher_minor_version_counts_as_1_1(gateway, backend):
    with gateway.connect() as client:
        client.send("GET / HTTP/1.2\r\nHost: a\r\n\r\n")
        assert client.read_response().line.startswith("HTTP/1.1 200")
        assert client.request().status == 200
    assert backend.requests[0].line == "GET / HTTP/1.1"


@pytest.mark.parametrize("head", ["GET / HTTP/3.0\r\nHost: a\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"])
def test_other_major_version_is_refused(gateway, head):
    assert_rejected(gateway, head, 400, 505)


def head_of(size):
    return "GET / HTTP/1.1\r\nHost: a\r\nX-A: ".ljust(size - 4, "x") + "\r\n\r\n"


def with_fields(fields):
    return f"GET / HTTP/1.1\r\nHost: a\r\n{fields}\r\n"


@pytest.mark.parametrize("make, most, status", [
    (lambda size: f"GET {'/' * size} HTTP/1.1\r\nHost: a\r\n\r\n", 16384, 414),
    (head_of, 65536, 431),
    (lambda count: with_fields("X-A: b\r\n" * (count - 1)), 256, 431),
    (lambda size: with_fields(f"X-A: b\r\n {'c' * (size - 2)}\r\n"), 4096, 431),
    (lambda count: with_fields(f"Connection: {','.join(f'x-{n}' for n in range(count))}\r\n"), 32, 400),
], ids=["target", "head", "fields", "folded field", "names in Connection"])
def test_stated_sizes_are_exact(gateway, make, most, status):
    with gateway.connect() as client:
        client.send(make(most))
        assert client.read_response().status == 200
    for size in (most + 1, most * 100):
        assert_rejected(gateway, make(size), status)
