"""Instances that share a Redis share each kind of limit."""

import time
from collections import Counter
from email.utils import parsedate_to_datetime

import pytest

from harness import Reply, shifted_clock, wait_until
from redis_support import BY_KEY, STRICT, assert_undisturbed, in_turn, key, stored_key, stored_use
from support import (
    HOLD,
    REFUSING_ALGORITHMS,
    always,
    avoid_window_edge,
    in_parallel,
    on_own_routes,
    remaining,
)


@pytest.fixture
def start_pair(start_on_redis, redis_server):
    def start(config, **store):
        return [start_on_redis(config, {"redis": redis_server.url, **STRICT, **store}) for _ in range(2)]
    return start


def test_a_rush_through_two_proxies_admits_exactly_the_limit(start_pair, backend):
    limits = {name: {"algorithm": name, "rate": "50/day"} for name in REFUSING_ALGORITHMS}
    limits["quota"] = {"quota": "50/month"}
    pair = start_pair({**on_own_routes(limits), "threads": 2})
    avoid_window_edge(86400, needed=60)

    def rush(number):
        with pair[number % 2].connect() as client:
            return [client.request("GET", f"/{name}").status for name in limits for _ in range(10)]

    assert Counter(sum(in_parallel(rush, range(40)), [])) == {200: 5 * 50, 429: 5 * 350}
    assert Counter(request.line.split()[1] for request in backend.requests) == {f"/{n}": 50 for n in limits}


def test_the_clocks_of_the_proxies_do_not_matter(start_on_redis, redis_server):
    config, store = always(api={"rate": "1/s", "burst": 4}), {"redis": redis_server.url, **STRICT}
    pair = [start_on_redis(config, store), start_on_redis(config, store, env=shifted_clock(10))]
    began = time.monotonic()
    statuses = in_turn(pair, 20)
    assert 4 <= statuses.count(200) <= 4 + time.monotonic() - began

    before = time.time()
    assert parsedate_to_datetime(pair[1].get().headers["Date"]).timestamp() > before + 8


def test_a_proxy_whose_clock_is_months_off_counts_in_the_same_quota(start_on_redis, redis_server):
    config, store = always(api={"quota": "3/day"}), {"redis": redis_server.url, **STRICT}
    pair = [start_on_redis(config, store), start_on_redis(config, store, env=shifted_clock(-90 * 86400))]
    avoid_window_edge(86400, needed=20)
    assert in_turn(pair, 5) == [200, 200, 200, 429, 429]


def test_a_script_flush_loses_no_request_and_no_count(start_pair, redis_server):
    pair = start_pair(always(api={"rate": "5/h"}))
    assert in_turn(pair, 2) == [200, 200]
    redis_server.client.script_flush()
    assert in_turn(pair, 4) == [200, 200, 200, 429]
    assert_undisturbed(*pair)


def test_a_leaky_bucket_has_one_queue(start_pair, backend):
    pair = start_pair(always(api={"algorithm": "leaky_bucket", "rate": "10/s", "queue": 10}))
    began = time.monotonic()
    assert in_parallel(lambda n: pair[n % 2].get().status, range(8)) == [200] * 8
    assert backend.last.arrived - began >= 0.69


def test_failed_logins_add_up_to_a_ban_on_both(start_pair, redis_server):
    pair = start_pair(always(api={**BY_KEY, "rate": "3/day", "count": [401], "ban": "7d"}))
    for proxy in pair * 2:
        assert proxy.get("/", key("ann")).status == 200
        wait_until(lambda: stored_use(redis_server, stored_key("ann")) == 0, what="the refund")
    assert in_turn(pair, 3, "/", {**key("ann"), "X-Status": 401}) == [401] * 3
    wait_until(lambda: int(pair[0].get("/", key("ann")).headers["Retry-After"]) > 6 * 86400)
    assert int(pair[1].get("/", key("ann")).headers["Retry-After"]) > 6 * 86400
    assert in_turn(pair, 2, "/", key("bob")) == [200, 200]


def test_what_one_proxy_charges_the_other_sees(start_pair, backend, redis_server):
    backend.handler = lambda request: Reply(headers={"X-Cost": request.headers["X-Cost"]})
    one, other = start_pair(always(api={**BY_KEY, "quota": "100/month",
                                        "charge": {"header": "X-Cost", "reserve": 10}}))
    for proxy, cost, total in [(one, 60, 60), (other, 2, 62), (one, 50, 112)]:
        assert remaining(proxy.get("/", {**key("ann"), "X-Cost": cost})) == max(100 - total, 0)
        wait_until(lambda: stored_use(redis_server, stored_key("ann", shape="w")) == total)
    assert other.get("/", key("ann")).status == 429


def hold_two(own, proxy, backend):
    for _ in range(2):
        own(proxy.connect()).send_request(headers=HOLD)
    backend.wait_for_requests(2)


def test_slots_are_held_past_their_lease_while_their_requests_run(own, start_pair, backend):
    one, other = start_pair(always(api={"in_flight": 2}), lease="3s")
    hold_two(own, one, backend)
    time.sleep(3.5)
    assert other.get().status == 429
    backend.release()
    wait_until(lambda: other.get().status == 200)


def test_the_slots_of_a_killed_proxy_lapse(own, start_pair, backend):
    one, other = start_pair(always(api={"in_flight": 2}), lease="3s")
    hold_two(own, one, backend)
    one.kill()
    assert other.get().status == 429
    wait_until(lambda: other.get().status == 200, interval=0.1)
