"""Choosing, finding and losing upstream servers."""

import socket
from collections import Counter

import pytest

from harness import Backend, Names, free_port, wait_until
from support import assert_problem, in_parallel


def pool(*urls, **settings):
    return {"upstream": "pool", "upstreams": {"pool": {"servers": list(urls), **settings}}}


def test_route_chooses_its_upstream(own, start_proxy, backend):
    search = own(Backend())
    proxy = start_proxy(
        {"upstreams": {"search": search.url}, "routes": [{"match": "/search/*", "upstream": "search"}]}
    )
    proxy.get("/search/x")
    proxy.get("/other")
    assert [[request.target for request in server.requests] for server in (search, backend)] == [
        ["/search/x"],
        ["/other"],
    ]


def test_servers_share_the_load(own, start_proxy):
    servers = [own(Backend()) for _ in range(3)]
    assert start_proxy(pool(*(server.url for server in servers))).statuses(60) == [200] * 60
    assert min(len(server.requests) for server in servers) >= 10


def test_dead_server_is_left_out_and_tried_again_later(own, start_proxy, backend):
    port = free_port()
    proxy = start_proxy(pool(f"http://127.0.0.1:{port}", backend.url))
    # Even a POST may go to the next server, as the first never saw it.
    assert proxy.statuses(10, method="POST", body=b"x") == [200] * 10
    assert [request.body for request in backend.requests] == [b"x"] * 10
    revived = own(Backend(port=port))
    wait_until(lambda: proxy.get().status == 200 and revived.requests, interval=0.1)


def test_only_server_is_used_as_soon_as_it_is_back(own, start_proxy):
    port = free_port()
    proxy = start_proxy({"upstream": f"http://127.0.0.1:{port}"})
    assert_problem(proxy.get(), 502)
    proxy.wait_for_log("refused")
    own(Backend(port=port))
    assert proxy.get().status == 200


def test_silent_upstream_gets_504(start_proxy, backend):
    proxy = start_proxy(pool(backend.url, timeout="300ms"))
    assert_problem(proxy.get("/", {"X-Hold": "1"}), 504)
    assert len(backend.requests) == 1
    proxy.wait_for_log(backend.address)


def test_connecting_has_a_deadline(own, start_proxy):
    # With its backlog full, a listener leaves further connections unanswered.
    listener = own(socket.create_server(("127.0.0.1", free_port()), backlog=0))
    own(socket.create_connection(listener.getsockname()))
    proxy = start_proxy(pool(f"http://127.0.0.1:{listener.getsockname()[1]}", connect_timeout="300ms"))
    assert_problem(proxy.get(timeout=4), 504)


@pytest.mark.parametrize(
    "host, sent", [("client", "api.test"), ("server", None), ("fixed.test", "fixed.test")]
)
def test_host_is_as_configured(start_proxy, backend, host, sent):
    start_proxy(pool(backend.url, host=host)).get()
    assert backend.last.headers["Host"] == (sent or backend.address)
    assert backend.last.headers["X-Forwarded-Host"] == "api.test"


def test_ipv6_on_both_sides(own, start_proxy):
    upstream = own(Backend(host="::1"))
    assert start_proxy({"upstream": upstream.url}, host="::1").get().status == 200
    assert upstream.last.headers["X-Forwarded-For"] == "::1"


def test_threads_keep_their_requests_apart(start_proxy, backend):
    proxy = start_proxy({"threads": 4})

    def converse(number):
        with proxy.connect() as client:
            return [client.request("GET", "/", {"X-Status": 210 + number}).status for _ in range(20)]

    assert [Counter(statuses) for statuses in in_parallel(converse, range(16))] == [
        {210 + n: 20} for n in range(16)
    ]


@pytest.mark.parametrize("old_server", ["dies", "lives on"])
def test_name_that_moves_is_followed(own, start_proxy, tmp_path, old_server):
    names = Names(tmp_path)
    old = own(Backend(host="127.0.0.2"))
    new = own(Backend(host="127.0.0.3", port=old.port))
    names.point("api.test", "127.0.0.2")
    proxy = start_proxy({"upstream": f"http://api.test:{old.port}"}, env=names.env)
    assert proxy.get().status == 200
    names.point("api.test", "127.0.0.3")
    if old_server == "dies":
        old.close()
    wait_until(lambda: proxy.get().status == 200 and new.requests, interval=0.1)


def test_name_that_does_not_resolve_at_start_gives_502_until_it_does(start_proxy, backend, tmp_path):
    names = Names(tmp_path)
    # No resolver sends a query for a label this long, so the lookup fails without leaving the machine.
    name = "x" * 64 + ".test"
    proxy = start_proxy({"upstream": f"http://{name}:{backend.port}"}, env=names.env)
    assert_problem(proxy.get(), 502)
    proxy.wait_for_log(name)
    names.point(name, "127.0.0.1")
    wait_until(lambda: proxy.get().status == 200, interval=0.1)


def test_every_address_of_a_name_is_tried(start_proxy, backend, tmp_path):
    names = Names(tmp_path)
    names.point("api.test", "::1", "127.0.0.1")
    proxy = start_proxy({"upstream": f"http://api.test:{backend.port}"}, env=names.env)
    assert proxy.statuses(4) == [200] * 4
