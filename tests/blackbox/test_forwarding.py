"""Which fields pass, which do not, and which the proxy writes (RFC 9110, 7.6)."""

from email.utils import parsedate_to_datetime

import pytest

from harness import Reply, free_port
from support import LOOPBACK_TRUSTED, always, answering, assert_problem

HOP_BY_HOP = {"Keep-Alive": "timeout=5", "Proxy-Connection": "keep-alive", "TE": "gzip", "Upgrade": "other",
              "X-One": "1", "X-Two": "2"}
NAMING_THEM = [("Connection", "keep-alive, x-one"), ("Connection", "X-TWO")]
CLAIMS = {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https", "X-Forwarded-Host": "claimed.test",
          "X-Forwarded-Port": "443", "Forwarded": "for=192.0.2.7", "X-Real-IP": "192.0.2.7"}


def test_hop_by_hop_fields_stop_here(gateway, backend):
    fields = [*NAMING_THEM, *HOP_BY_HOP.items(), ("X-Three", "3")]
    backend.handler = lambda _: Reply(headers=fields)
    response = gateway.get("/", fields)
    for headers in (backend.last.headers, response.headers):
        assert [name for name in HOP_BY_HOP if name in headers] == []
        assert "x-one" not in headers.get("Connection", "")
        assert headers["X-Three"] == "3"


def test_client_cannot_delete_our_fields_by_naming_them(gateway, backend):
    gateway.post("/", {"Connection": "X-Forwarded-For, Via, Host, Content-Length"}, b"hello")
    headers = backend.last.headers
    assert (headers["X-Forwarded-For"], headers["Via"], headers["Host"]) == (
        "127.0.0.1",
        "1.1 penstock",
        "api.test",
    )
    assert backend.last.body == b"hello"


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE", "PROPFIND", "QUERY", "Made-Up"])
def test_any_method_passes(gateway, backend, method):
    assert gateway.request(method, body=b"x").status == 200
    assert (backend.last.method, backend.last.body) == (method, b"x")


@pytest.mark.parametrize("status", ["201 Created", "299 Fine By Me", "302 Found", "425 Too Early", "599 "])
def test_any_status_passes(in_front_of, status):
    proxy = in_front_of(answering(f"HTTP/1.1 {status}\r\nLocation: /x\r\nContent-Length: 2\r\n\r\nok"))
    response = proxy.get()
    assert (response.line, response.headers["Location"], response.body) == (f"HTTP/1.1 {status}", "/x", b"ok")


def test_fields_keep_their_spelling_order_and_lines(gateway, backend):
    fields = [("Set-Cookie", "a=1, b"), ("x-lower", "caf\xc3\xa9"), ("Set-Cookie", "c=2"), ("X-Empty", ""),
              ("X_Under", "a\tb"), ("Accept-Encoding", "br, zstd"), ("Authorization", "Basic eDp5")]
    backend.handler = lambda _: Reply(headers=fields)
    response = gateway.get("/", fields)
    for headers in (backend.last.headers, response.headers):
        assert [line for line in headers if line in fields] == fields


def test_via_names_the_received_version_and_comes_last(gateway, backend):
    gateway.get("/", {"Via": "1.1 edge"})
    assert backend.last.headers["Via"] == "1.1 edge, 1.1 penstock"
    with gateway.connect() as client:
        client.send("GET / HTTP/1.0\r\n\r\n")
        assert client.read_response().line.startswith("HTTP/1.1 200")
    assert (backend.last.line, backend.last.headers["Via"]) == ("GET / HTTP/1.1", "1.0 penstock")
    assert backend.last.headers["Host"]


def test_ten_turns_through_penstock_are_a_loop(gateway):
    assert gateway.get("/", {"Via": ", ".join(["1.1 penstock"] * 9)}).status == 200
    assert_problem(gateway.get("/", [("Via", "1.1 penstock")] * 10), 508)


def test_proxy_that_is_its_own_upstream_stops(start_proxy):
    port = free_port()
    assert_problem(start_proxy({"upstream": f"http://127.0.0.1:{port}"}, port=port).get(), 508)


def test_date_is_added_only_where_it_is_missing(gateway, backend):
    assert parsedate_to_datetime(gateway.get().headers["Date"]).year >= 2025
    backend.handler = lambda _: Reply(headers={"date": "Sun, 06 Nov 1994 08:49:37 GMT"})
    assert gateway.get().headers.all("Date") == ["Sun, 06 Nov 1994 08:49:37 GMT"]


@pytest.mark.parametrize("method", ["OPTIONS", "TRACE"])
def test_max_forwards_counts_down(gateway, backend, method):
    assert gateway.request(method, "/", {"Max-Forwards": "0"}).status in (200, 204, 405)
    assert not backend.requests
    gateway.request(method, "/", {"Max-Forwards": "3"})
    assert backend.last.headers.all("Max-Forwards") == ["2"]


def test_max_forwards_means_nothing_to_other_methods(gateway, backend):
    gateway.get("/", {"Max-Forwards": "0"})
    assert backend.last.headers["Max-Forwards"] == "0"


def test_untrusted_peer_s_claims_are_replaced(gateway, backend):
    gateway.get("/", [*CLAIMS.items(), ("x-forwarded-for", "192.0.2.8")])
    assert {name: backend.last.headers.all(name) for name in CLAIMS} == {
        "X-Forwarded-For": ["127.0.0.1"], "X-Forwarded-Proto": ["http"], "X-Forwarded-Host": ["api.test"],
        "X-Forwarded-Port": [], "Forwarded": [], "X-Real-IP": []}


def test_untrusted_peer_cannot_send_the_chosen_address_header(start_proxy, backend):
    proxy = start_proxy({"client_ip_header": "CF-Connecting-IP", **LOOPBACK_TRUSTED})
    proxy.get("/", {"CF-Connecting-IP": "192.0.2.7"}, source="127.0.0.2")
    assert "192.0.2.7" not in backend.last.headers.get("CF-Connecting-IP", "")


def test_trusted_peer_s_claims_pass_and_it_is_appended(start_proxy, backend):
    start_proxy(LOOPBACK_TRUSTED).get("/", [*CLAIMS.items(), ("X-Forwarded-For", "192.0.2.8")])
    expected = {**CLAIMS, "X-Forwarded-For": "192.0.2.7, 192.0.2.8, 127.0.0.1"}
    assert {name: backend.last.headers[name] for name in CLAIMS} == expected


def test_own_answer_to_head_has_no_body(start_proxy):
    with start_proxy(always(api={"rate": "1/h"})).connect() as client:
        assert [client.request("HEAD").status for _ in range(3)] == [200, 429, 429]
