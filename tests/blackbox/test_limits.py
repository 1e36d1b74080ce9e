"""What each kind of limit admits, in memory and on Redis."""

import time
from collections import Counter

import pytest

from harness import wait_until
from support import (
    HOLD,
    REFUSING_ALGORITHMS,
    always,
    assert_problem,
    avoid_window_edge,
    in_parallel,
    on_own_routes,
    remaining,
)

REFUSING = {name: {"algorithm": name, "rate": "50/h"} for name in REFUSING_ALGORITHMS}
REFUSING["quota"] = {"quota": "50/month"}


def test_new_key_gets_its_first_request_and_no_more(start_proxy, store):
    limits = {name: {"algorithm": name, "rate": "1/10s"} for name in REFUSING_ALGORITHMS}
    proxy = start_proxy({**on_own_routes(limits), **store})
    avoid_window_edge(10, needed=2)
    assert {name: proxy.statuses(2, f"/{name}") for name in limits} == {name: [200, 429] for name in limits}


def test_count_is_exact_across_threads(start_proxy, backend, store):
    proxy = start_proxy({**on_own_routes(REFUSING), "threads": 4, **store})
    avoid_window_edge(3600, needed=30)

    def burst(_):
        with proxy.connect() as client:
            return [client.request("GET", f"/{name}").status for name in REFUSING for _ in range(10)]

    assert Counter(sum(in_parallel(burst, range(16)), [])) == {200: 250, 429: 550}
    assert Counter(request.target for request in backend.requests) == {f"/{name}": 50 for name in REFUSING}


@pytest.mark.parametrize("order", [["each", "all"], ["all", "each"]])
def test_refused_request_costs_nothing_on_other_limits(start_proxy, store, order):
    limits = {"each": {"by": "header.X-Key", "rate": "5/h"}, "all": {"by": "global", "rate": "10/h"}}
    proxy = start_proxy({**always(**{name: limits[name] for name in order}), **store})
    assert proxy.statuses(20, "/", {"X-Key": "a"}).count(200) == 5
    assert proxy.statuses(5, "/", {"X-Key": "b"}) == [200] * 5
    assert proxy.get("/", {"X-Key": "c"}).json()["violated-policies"] == ["all"]


def test_limits_on_one_identity_have_their_own_counters(start_proxy, store):
    proxy = start_proxy({**always(wide={"rate": "100/h"}, narrow={"rate": "4/h"}), **store})
    assert proxy.statuses(6) == [200] * 4 + [429] * 2
    assert remaining(proxy.get(), "wide") == 96


def test_routes_share_a_limit_unless_it_counts_by_route(start_proxy, store):
    limits = {"shared": {"rate": "3/h"}, "apart": {"by": ["ip", "route"], "rate": "2/h"}}
    routes = [{"match": path, "limits": list(limits)} for path in ("/a", "/b")]
    proxy = start_proxy({"limits": limits, "routes": routes, **store})
    assert proxy.statuses(3, "/a") + proxy.statuses(2, "/b") == [200, 200, 429, 200, 429]


def test_cost_applies_to_every_limit_but_in_flight_and_a_map_to_those_it_names(start_proxy, store):
    routes = [{"match": "/all", "cost": 4}, {"match": "/named", "cost": {"month": 10}}]
    config = always(api={"rate": "10/h"}, month={"quota": "100/month"}, slots={"in_flight": 2})
    proxy = start_proxy({**config, "routes": routes, **store})
    responses = [proxy.get(path) for path in ("/all", "/named", "/all", "/all", "/")]
    assert [
        (response.status, remaining(response), remaining(response, "month")) for response in responses
    ] == [(200, 6, 96), (200, 5, 86), (200, 1, 82), (429, 1, 82), (200, 0, 81)]


def test_leaky_bucket_paces_its_queue_and_refuses_the_rest(start_proxy, backend, store):
    proxy = start_proxy({**always(api={"algorithm": "leaky_bucket", "rate": "2/s", "queue": 3}), **store})
    clients = [proxy.connect() for _ in range(8)]
    start = time.monotonic()
    for client in clients:
        client.send_request()
    assert Counter(client.read_response().status for client in clients) == {200: 4, 429: 4}
    for turn, request in enumerate(backend.requests):
        assert request.arrived - start > turn * 0.5 - 0.01


def test_nobody_waits_past_max_delay(start_proxy, store):
    limit = {"algorithm": "leaky_bucket", "rate": "1/min", "queue": 100, "max_delay": "5s"}
    assert start_proxy({**always(api=limit), **store}).statuses(2) == [200, 429]


def test_token_bucket_waits_for_a_token_that_is_near(start_proxy, backend, store):
    limits = {
        "near": {"rate": "2/s", "burst": 1, "max_delay": "2s"},
        "far": {"rate": "1/min", "max_delay": "2s"},
    }
    proxy = start_proxy({**on_own_routes(limits), **store})
    start = time.monotonic()
    assert proxy.statuses(3, "/near") == [200] * 3
    assert backend.last.arrived - start > 0.99
    assert proxy.statuses(2, "/far") == [200, 429]


def test_request_waits_for_the_longest_of_its_delays(start_proxy, backend, store):
    fast, slow = ({"algorithm": "leaky_bucket", "rate": rate} for rate in ("10/s", "2/s"))
    proxy = start_proxy({**always(fast=fast, slow=slow), **store})
    start = time.monotonic()
    assert proxy.statuses(2) == [200, 200]
    assert backend.last.arrived - start > 0.49


def test_in_flight_counts_running_requests(own, start_proxy, backend, store):
    proxy = start_proxy({**always(api={"in_flight": 2}), **store})
    running = [own(proxy.connect()) for _ in range(2)]
    for client in running:
        client.send_request(headers=HOLD)
    backend.wait_for_requests(2)
    refused = proxy.get()
    assert_problem(refused, 429)
    assert int(refused.headers["Retry-After"]) >= 1
    assert proxy.get(source="127.0.0.2").status == 200
    backend.release()
    assert [client.read_response().status for client in running] == [200, 200]
    wait_until(lambda: proxy.get().status == 200)


def test_one_slot_is_enough_for_requests_in_a_row(start_proxy, store):
    with start_proxy({**always(api={"in_flight": 1}), **store}).connect() as client:
        assert [client.request().status for _ in range(50)] == [200] * 50


def test_failed_request_frees_its_slot(in_front_of, store):
    with in_front_of(
        lambda wire: wire.read_request(), {**always(api={"in_flight": 1}), **store}
    ).connect() as client:
        assert [client.request().status for _ in range(3)] == [502] * 3


def test_shadow_limit_never_refuses_delays_bans_or_shows(start_proxy, store):
    proxy = start_proxy({**store, **always(
        api={"rate": "5/h"}, trial={"rate": "1/h", "ban": "1h", "shadow": True},
        paced={"algorithm": "leaky_bucket", "rate": "1/min", "max_delay": "10min", "shadow": True})})
    for left in (4, 3, 2, 1, 0):
        response = proxy.get()
        assert (response.status, response.headers["X-RateLimit-Remaining"]) == (200, str(left))
        assert list(response.members()) == list(response.members("RateLimit-Policy")) == ["api"]
    assert proxy.get().json()["violated-policies"] == ["api"]


def test_lower_priorities_are_shed_first_at_no_cost(own, start_proxy, backend, store):
    priorities = ["low", "normal", "critical"]
    proxy = start_proxy({
        "upstream": "api", "upstreams": {"api": {"servers": [backend.url], "max_in_flight": 20}},
        "limits": {"api": {"by": "route", "rate": "1/d", "burst": 100}}, "always": ["api"],
        "routes": [{"match": f"/{name}", "priority": name} for name in priorities], **store})
    admitted = Counter()
    with proxy.connect() as prober:
        for held in range(1, 21):
            own(proxy.connect()).send_request("GET", "/critical", HOLD)
            backend.wait_for_requests(held + sum(admitted.values()))
            admitted.update(name for name in priorities if prober.request("GET", f"/{name}").status == 200)
        assert 0 < admitted["low"] < admitted["normal"] < admitted["critical"] == 19
        shed = prober.request("GET", "/low")
    assert_problem(shed, 503)
    assert int(shed.headers["Retry-After"]) >= 1
    backend.release()
    served = wait_until(lambda: (response := proxy.get("/low")).status == 200 and response)
    assert remaining(served) == 100 - admitted["low"] - 1
