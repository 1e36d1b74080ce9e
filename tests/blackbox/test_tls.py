"""TLS towards clients and towards upstreams."""

import contextlib
import random
import socket
import ssl
import struct
import threading
import time

import pytest

from harness import Authority, Backend, Nginx, RawBackend, Reply, Wire, fetch, free_port
from support import assert_problem, curl


@pytest.fixture
def start_tls(start_proxy, authority):
    """A proxy with a plain listener on `port`, and one with these certificates on `tls_port`."""
    def start(*certificates, **config):
        plain, secure = free_port(), free_port()
        tls = [certificate.config for certificate in certificates] or authority.issue().config
        listeners = [{"address": f"127.0.0.1:{secure}", "tls": tls}, {"address": f"127.0.0.1:{plain}"}]
        proxy = start_proxy({"listen": listeners, **config}, port=plain)
        proxy.tls_port = secure
        return proxy
    return start


def test_curl_verifies_us_and_the_upstream_learns_the_scheme(start_tls, backend, authority):
    proxy = start_tls()
    assert curl("--cacert", authority.ca, f"https://localhost:{proxy.tls_port}/") == b"ok"
    proxy.get()
    assert [request.headers["X-Forwarded-Proto"] for request in backend.requests] == ["https", "http"]


def test_large_bodies_pass_through_tls_on_both_sides(own, start_tls, authority):
    upstream = own(Backend(lambda request: Reply(body=request.body), tls=authority.issue().server_context()))
    proxy = start_tls(
        upstream="api", upstreams={"api": {"servers": [upstream.url], "tls": {"ca": authority.ca}}}
    )
    data = random.Random(1).randbytes(5_000_000)
    for _ in range(2):
        assert fetch(proxy.tls_port, "POST", body=data, tls=authority.client_context()).body == data
    assert len(upstream.connections) == 1


def test_certificate_is_chosen_by_name(start_tls, authority):
    proxy = start_tls(authority.issue("first.test", "127.0.0.1"), authority.issue("second.test"),
                      authority.issue("*.wild.test"))
    context = authority.client_context()
    for name in ("first.test", "second.test", "SECOND.test", "any.wild.test", "127.0.0.1"):
        assert fetch(proxy.tls_port, tls=context, server_name=name).status == 200
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        fetch(proxy.tls_port, tls=context, server_name="unknown.test")


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_client_that_prefers_http_2_is_served_http_1_1(start_tls, authority, version):
    url = f"https://localhost:{start_tls().tls_port}/"
    options = ["--http2", f"--tlsv{version}", "--tls-max", version, "--write-out", " %{http_version}"]
    assert curl("--cacert", authority.ca, *options, url) == b"ok 1.1"


def test_plain_or_silent_client_on_a_tls_port_is_dropped(own, start_tls, backend):
    proxy = start_tls(timeouts={"head": "300ms"})
    for greeting in ("GET / HTTP/1.1\r\nHost: a\r\n\r\n", "", "\x16\x03\x01"):
        client = own(Wire.connect(proxy.tls_port))
        client.send(greeting)
        with contextlib.suppress(ConnectionResetError):
            assert b"200" not in client.read_to_end()
    assert not backend.connections


@pytest.fixture
def through_nginx(own, start_proxy):
    """The answer of nginx, which serves `certificate` and tells the names that it was sent."""
    def get(certificate, **tls):
        nginx = own(Nginx(f"""server {{
            listen 127.0.0.1:@PORT@ ssl;
            ssl_certificate {certificate.cert};
            ssl_certificate_key {certificate.key};
            return 200 "$ssl_server_name $host";
        }}"""))
        upstream = {"servers": [f"https://localhost:{nginx.port}"], **({"tls": tls} if tls else {})}
        proxy = start_proxy({"upstream": "api", "upstreams": {"api": upstream}})
        return proxy.get(), proxy
    return get


def test_tls_upstream_gets_its_own_name(through_nginx, authority):
    assert through_nginx(authority.issue(), ca=authority.ca)[0].text == "localhost localhost"


def test_server_name_is_sent_and_verified(through_nginx, authority):
    response, _ = through_nginx(authority.issue("inner.test"), ca=authority.ca, server_name="inner.test")
    assert response.text.split()[0] == "inner.test"


@pytest.mark.parametrize("fault", ["private CA not given", "other CA", "other name", "expired"])
def test_upstream_that_cannot_be_verified_gets_502(through_nginx, authority, tmp_path, fault):
    certificate = {
        "private CA not given": authority.issue(), "other CA": Authority(tmp_path).issue(),
        "other name": authority.issue("other.test"), "expired": authority.issue(days=-1),
    }[fault]
    response, proxy = through_nginx(certificate, **({} if "not given" in fault else {"ca": authority.ca}))
    assert_problem(response, 502)
    proxy.wait_for_log("certificate")


def test_verification_can_be_turned_off(through_nginx, authority):
    assert through_nginx(authority.issue("other.test"), verify=False)[0].status == 200


@pytest.fixture
def tls_on_both_sides(own, start_tls, authority):
    """Returns a client's connection, through a proxy, to a RawBackend that runs `serve`."""
    def connect(serve):
        api = {"servers": [own(RawBackend(serve, tls=authority.issue().server_context())).url],
               "tls": {"ca": authority.ca}}
        proxy = start_tls(upstream="api", upstreams={"api": api})
        return own(Wire.connect(proxy.tls_port, tls=authority.client_context()))
    return connect


def test_readers_that_pause_get_every_byte(tls_on_both_sides):
    data = random.Random(2).randbytes(12_000_000)

    def read_haltingly(wire):
        return b"".join(time.sleep(0.03) or wire.read(len(data) // 12) for _ in range(12))

    def serve(wire):
        wire.read_request_head()
        wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: {len(data)}\r\n\r\n".encode() + read_haltingly(wire))

    client = tls_on_both_sides(serve)
    client.send_request("PUT", body=data)
    assert client.read_response_head().status == 200
    assert read_haltingly(client) == data


def test_tunnel_passes_through_tls(tls_on_both_sides):
    messages = [random.Random(size).randbytes(size) for size in (1, 16384, 16385, 6_000_000, 2)]

    def serve(wire):
        wire.read_request()
        wire.send("HTTP/1.1 101 Switch\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
        for message in messages:
            wire.send(wire.read(len(message)))

    client = tls_on_both_sides(serve)
    assert client.request("GET", "/", {"Connection": "upgrade", "Upgrade": "websocket"}).status == 101
    for message in messages:
        client.send(message)
        assert client.read(len(message)) == message
    assert client.read_to_end() == b""


@pytest.mark.parametrize("framing", ["Content-Length: 9\r\n", ""], ids=["length", "until close"])
def test_reset_within_a_body_never_looks_whole(tls_on_both_sides, framing):
    begun = threading.Event()

    def serve(wire):
        wire.read_request()
        wire.send(f"HTTP/1.1 200 OK\r\n{framing}\r\nhalf")
        begun.wait(20)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    client = tls_on_both_sides(serve)
    client.send_request()
    head = client.read_response_head()
    begun.set()
    with pytest.raises(ConnectionError):
        client.read_body(head)
