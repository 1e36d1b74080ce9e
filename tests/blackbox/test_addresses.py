"""Which address a request is counted by. Addresses outside loopback are header text only."""

import pytest

from support import LOOPBACK_TRUSTED, always

TWO_EACH = always(api={"rate": "2/h"})


def forwarded_for(*lines):
    return [("X-Forwarded-For", line) for line in lines]


ONE_CLIENT = {
    "own first line": [forwarded_for(f"198.51.100.{n}", "192.0.2.7") for n in range(3)],
    "own first entry": [forwarded_for(f"198.51.100.{n}, 192.0.2.7") for n in range(3)],
    "ports": [forwarded_for(f"192.0.2.7:{5000 + n}") for n in range(3)],
    "trusted hops": [forwarded_for("192.0.2.7" + ", 127.0.0.1" * n) for n in range(3)],
    "mapped": [forwarded_for(text) for text in ("192.0.2.7", "::ffff:192.0.2.7", "[::ffff:c000:207]:80")],
    "one /64": [forwarded_for(text) for text in ("2001:db8::1", "2001:DB8:0:0:ffff::2", "[2001:db8::3]:80")],
    "nonsense": [forwarded_for(f"nonsense-{n}") for n in range(3)],
}


@pytest.mark.parametrize("name", ONE_CLIENT)
def test_client_behind_a_trusted_proxy_has_one_counter(start_proxy, store, name):
    proxy = start_proxy({**TWO_EACH, **LOOPBACK_TRUSTED, **store})
    assert [proxy.get("/", headers).status for headers in ONE_CLIENT[name]] == [200, 200, 429]
    assert [proxy.get("/", forwarded_for(other)).status for other in ("192.0.2.8", "2001:db8:0:1::1")] == [
        200,
        200,
    ]


def test_untrusted_peer_is_counted_by_its_socket_and_the_log_says_once_what_to_set(start_proxy, store):
    proxy = start_proxy({**TWO_EACH, **store})
    assert [proxy.get("/", forwarded_for(f"192.0.2.{n}")).status for n in range(3)] == [200, 200, 429]
    assert proxy.get(source="127.0.0.2").status == 200
    proxy.stop()
    assert sum("trusted_proxies" in line for line in proxy.log.splitlines()) == 1


@pytest.mark.parametrize(
    "header, form", [("Forwarded", 'for="{}:80";proto=https'), ("CF-Connecting-IP", "{}")]
)
def test_only_the_chosen_header_is_believed(start_proxy, header, form):
    proxy = start_proxy({**TWO_EACH, **LOOPBACK_TRUSTED, "client_ip_header": header})
    requests = [{header: form.format(f"192.0.2.{client}"), "X-Forwarded-For": f"198.51.100.{n}"}
                for n, client in enumerate([7, 7, 7, 8])]
    assert [proxy.get("/", headers).status for headers in requests] == [200, 200, 429, 200]


@pytest.mark.parametrize("headers", [{}, {"X-Key": ""}], ids=["absent", "empty"])
def test_request_without_the_key_is_counted_by_its_address(start_proxy, store, headers):
    proxy = start_proxy({**always(api={"by": "header.X-Key", "rate": "2/h"}), **store})
    assert [proxy.get("/", headers, source=f"127.0.0.{n}").status for n in (2, 2, 2, 3)] == [
        200,
        200,
        429,
        200,
    ]
    assert proxy.get("/", {"X-Key": "127.0.0.2"}).status == 200
