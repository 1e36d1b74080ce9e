"""The PROXY protocol, versions 1 and 2."""

import socket
import struct

import pytest

from harness import HAProxy, fetch, free_port
from support import LOOPBACK_TRUSTED, always

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
REQUEST = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
VERSION_1 = b"PROXY TCP4 192.0.2.7 192.0.2.1 5000 80\r\n"


def version_2(family, payload, command=0x21):
    return SIGNATURE + struct.pack("!BBH", command, family, len(payload)) + payload


IPV4 = socket.inet_aton("192.0.2.7") + socket.inet_aton("192.0.2.1") + struct.pack("!HH", 5000, 80)
IPV6 = socket.inet_pton(socket.AF_INET6, "2001:db8::7") + bytes(16) + struct.pack("!HH", 5000, 80)


@pytest.fixture
def start_behind(start_proxy):
    def start(config=(), **listener):
        port = free_port()
        listen = [{"address": f"127.0.0.1:{port}", "proxy_protocol": True, **listener}]
        return start_proxy({"listen": listen, **LOOPBACK_TRUSTED, **dict(config)}, port=port)
    return start


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2 proxy-v2-options crc32c"])
def test_clients_behind_haproxy_are_told_apart(own, start_behind, backend, authority, option, tls):
    proxy = start_behind(always(api={"rate": "1/h"}), **({"tls": authority.issue().config} if tls else {}))
    haproxy = own(HAProxy(f"listen front\n bind 127.0.0.1:@PORT@\n server penstock {proxy.address} {option}"))
    context = authority.client_context() if tls else None
    statuses = [fetch(haproxy.port, source=f"127.0.0.{n}", tls=context).status for n in (2, 2, 3)]
    assert statuses == [200, 429, 200]
    assert [request.headers["X-Forwarded-For"] for request in backend.requests] == ["127.0.0.2", "127.0.0.3"]


VALID = {
    "1, IPv4": (VERSION_1, "192.0.2.7"),
    "1, IPv6": (b"PROXY TCP6 2001:db8::7 2001:db8::1 5000 80\r\n", "2001:db8::7"),
    "1, unknown": (b"PROXY UNKNOWN\r\n", "127.0.0.1"),
    "2, IPv4 with an extension": (version_2(0x11, IPV4 + b"\x04\x00\x03abc"), "192.0.2.7"),
    "2, IPv6": (version_2(0x21, IPV6), "2001:db8::7"),
    "2, health check": (version_2(0, b"", command=0x20), "127.0.0.1"),
}


@pytest.mark.parametrize("name", VALID)
def test_header_is_read_whole_or_in_pieces(start_behind, backend, name):
    header, address = VALID[name]
    proxy = start_behind()
    for cut in (0, 3, 14):
        with proxy.connect() as client:
            client.send(header[:cut])
            assert client.is_silent(0.01)
            client.send(header[cut:] + REQUEST)
            assert client.read_response().status == 200
        assert backend.last.headers["X-Forwarded-For"] == address


INVALID = {
    "none": b"",
    "1, bad address": b"PROXY TCP4 192.0.2.256 192.0.2.1 5000 80\r\n",
    "1, too few words": b"PROXY TCP4 192.0.2.7\r\n",
    "1, too long": b"PROXY TCP4 " + b"1" * 500,
    "2, too short": version_2(0x11, IPV4[:4]),
    "2, other version": version_2(0x11, IPV4, command=0x31),
}


@pytest.mark.parametrize("name", INVALID)
def test_invalid_header_gets_a_close(start_behind, backend, name):
    with start_behind().connect() as client:
        client.send(INVALID[name] + REQUEST)
        assert client.is_closed()
    assert not backend.connections


def test_untrusted_peer_gets_a_close(start_behind, backend):
    with start_behind().connect(source="127.0.0.2") as client:
        client.send(VERSION_1 + REQUEST)
        assert client.is_closed()
    assert not backend.connections


def test_client_behind_the_trusted_peer_is_not_itself_trusted(start_behind, backend):
    with start_behind(always(api={"rate": "1/h"})).connect() as client:
        client.send(VERSION_1)
        assert [client.request("GET", "/", {"X-Forwarded-For": f"192.0.2.{n}"}).status for n in (1, 2)] == [
            200,
            429,
        ]
    assert backend.last.headers["X-Forwarded-For"] == "192.0.2.7"


def test_ordinary_listener_takes_no_header(start_proxy):
    with start_proxy(LOOPBACK_TRUSTED).connect() as client:
        client.send(VERSION_1 + REQUEST)
        assert client.read_response().status == 400
