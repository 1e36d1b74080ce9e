"""What clients see while Redis is gone, and what it learns on its return."""

import select
import socket
import threading
import time

import pytest

from harness import Names, RawBackend, RedisServer, wait_until
from operator_tools import metric
from redis_support import (
    BY_KEY,
    EACH_KIND,
    PATIENT,
    in_turn,
    key,
    states,
    stored_key,
    stored_use,
    wait_for_store,
)
from support import HOLD, always, assert_problem, avoid_window_edge, in_parallel, on_own_routes, remaining

UNDER = {"allow": [200] * 5, "deny": [503] * 5, "local": [200, 200, 200, 429, 429]}
QUOTA = always(api={**BY_KEY, "quota": "10/month"})
ANN = stored_key("ann", shape="w")


def stop_keeping_data(server, *proxies):
    server.client.save()
    server.stop()
    for proxy in proxies:
        wait_for_store(proxy, up=False)


@pytest.mark.parametrize("on_failure", UNDER)
@pytest.mark.parametrize("fault, cause", [("down", "Connection refused"), ("full", "Redis is full")])
def test_it_starts_without_redis_and_follows_on_failure(start_proxy, redis_server, fault, cause, on_failure):
    if fault == "down":
        redis_server.stop()
    else:
        redis_server.client.config_set("maxmemory", 1)
    store = {"redis": redis_server.url, **PATIENT, "on_failure": on_failure}
    proxy = start_proxy({**always(api={"rate": "3/h"}), "store": store})
    assert proxy.statuses(5) == UNDER[on_failure]
    assert states(proxy) == ["is down"] and cause in proxy.log


def test_a_limit_has_its_own_on_failure(start_proxy, redis_server):
    redis_server.stop()
    config = on_own_routes({**{name: {"rate": "3/h", "on_failure": name} for name in UNDER},
                            "inherits": {"rate": "3/h"}, "watched": {"rate": "3/h", "shadow": True}})
    config["routes"].append({"match": "/both", "limits": ["local", "deny"]})
    proxy = start_proxy({**config, "store": {"redis": redis_server.url, **PATIENT, "on_failure": "deny"}})

    refused = proxy.get("/both")
    assert_problem(refused, 503)
    assert refused.headers["Retry-After"] == "1"
    expected = {**UNDER, "inherits": UNDER["deny"], "watched": UNDER["allow"]}
    assert {name: proxy.statuses(5, f"/{name}") for name in expected} == expected
    assert "RateLimit" not in proxy.get("/allow").headers


def test_only_the_first_request_waits_for_a_frozen_redis(start_on_redis, redis_server):
    proxy = start_on_redis({**always(api={**BY_KEY, "quota": "100/month"}), "threads": 2},
                           {"redis": redis_server.url, "timeout": "1s"})
    assert proxy.get("/", key("ann")).status == 200
    redis_server.freeze()
    began = time.monotonic()
    assert proxy.get("/", key("ann")).status == 200
    assert time.monotonic() - began < 4
    calls = metric(proxy, "store_calls_total")
    assert proxy.statuses(49, "/", key("ann")) == [200] * 49
    assert time.monotonic() - began < 15
    assert metric(proxy, "store_calls_total") - calls <= 1  # A poll for consumers may have been queued.

    redis_server.thaw()
    # Redis may or may not run the call that timed out, but nothing is counted twice.
    wait_until(lambda: stored_use(redis_server, ANN) >= 50)
    assert remaining(proxy.get("/", key("ann"))) in (48, 49)


def test_counting_goes_on_from_the_last_state_seen(start_on_redis, redis_server):
    limits = {name: {**BY_KEY, **limit} for name, limit in EACH_KIND.items()}
    limits["ban"] = {**BY_KEY, "rate": "3/day", "ban": "7d"}
    proxy = start_on_redis(on_own_routes(limits), {"redis": redis_server.url, **PATIENT})
    avoid_window_edge(86400, needed=30)
    for name in limits:
        assert proxy.statuses(4, f"/{name}", key("spent")) == [200, 200, 200, 429]
        assert proxy.get(f"/{name}", key("begun")).status == 200

    stop_keeping_data(redis_server, proxy)
    for name in limits:
        assert proxy.get(f"/{name}", key("spent")).status == 429
        assert proxy.statuses(3, f"/{name}", key("begun")) == [200, 200, 429]
        assert proxy.statuses(4, f"/{name}", key("new")) == [200, 200, 200, 429]
    assert int(proxy.get("/ban", key("spent")).headers["Retry-After"]) > 6 * 86400

    redis_server.start()
    wait_for_store(proxy)
    after = {proxy.get(f"/{name}", key(who)).status for name in limits for who in ("spent", "begun", "new")}
    assert after == {429}


def test_what_an_outage_admitted_is_added_once(start_on_redis, redis_server):
    pair = [start_on_redis({**QUOTA, "threads": 2}, {"redis": redis_server.url, **PATIENT}) for _ in range(2)]
    assert in_turn(pair, 2, "/", key("ann")) == [200, 200]
    for admitted, total in [(5, 7), (0, 7), (2, 9)]:
        stop_keeping_data(redis_server, *pair)
        assert in_turn(pair, admitted, "/", key("ann")) == [200] * admitted
        redis_server.start()
        for proxy in pair:
            wait_for_store(proxy)
        wait_until(lambda: stored_use(redis_server, ANN) == total, timeout=3)
        time.sleep(0.5)
        assert stored_use(redis_server, ANN) == total
    assert in_turn(pair, 2, "/", key("ann")) == [200, 429]


def test_a_slot_taken_during_an_outage_reaches_redis(own, start_on_redis, redis_server, backend):
    one, other = (start_on_redis(always(api={"in_flight": 1}), {"redis": redis_server.url, **PATIENT})
                  for _ in range(2))
    stop_keeping_data(redis_server, one, other)
    own(one.connect()).send_request(headers=HOLD)
    backend.wait_for_requests(1)
    assert one.get().status == 429
    redis_server.start()
    wait_until(redis_server.client.keys)
    wait_for_store(other)
    assert other.get().status == 429
    backend.release()
    wait_until(lambda: not redis_server.client.keys())


def test_each_change_of_state_is_logged_once(start_on_redis, redis_server):
    proxy = start_on_redis({**QUOTA, "threads": 4}, {"redis": redis_server.url, **PATIENT})

    def busy():
        in_parallel(lambda n: proxy.statuses(3, "/", key(n)), range(8))
        time.sleep(0.5)

    for _ in range(2):
        busy()
        redis_server.kill()
        busy()
        redis_server.start()
        wait_for_store(proxy)
    busy()
    assert states(proxy) == ["counting in Redis", *["is down", "is up again"] * 2]


def test_a_spend_whose_reply_is_lost_is_not_sent_again(own, start_on_redis, redis_server):
    lose_next, lost = threading.Event(), threading.Event()

    def relay(wire):
        with socket.create_connection((redis_server.host, redis_server.port)) as server:
            spending = False
            while True:
                source = select.select([wire.socket, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is wire.socket:
                    spending = spending or ANN in data and lose_next.is_set() and not lost.is_set()
                elif spending:
                    return lost.set()
                (server if source is wire.socket else wire.socket).sendall(data)

    proxy = start_on_redis(QUOTA, {"redis": f"redis://{own(RawBackend(relay)).address}", **PATIENT})
    assert remaining(proxy.get("/", key("ann"))) == 9
    lose_next.set()
    assert remaining(proxy.get("/", key("ann"))) == 8 and lost.is_set()
    proxy.wait_for_log("is up again")
    assert remaining(proxy.get("/", key("ann"))) == 7
    assert stored_use(redis_server, ANN) == 3


@pytest.mark.parametrize("old_server", ["dies", "freezes", "becomes a replica"])
def test_a_name_that_moves_is_followed(own, start_on_redis, tmp_path, old_server):
    old = own(RedisServer(host="127.0.0.2"))
    new = own(RedisServer(host="127.0.0.3", port=old.port))
    names = Names(tmp_path)
    names.point("redis.test", old.host)
    store = {"redis": f"redis://redis.test:{old.port}", "timeout": "1s", "on_failure": "deny"}
    proxy = start_on_redis(always(api={"rate": "1000/day"}), store, env=names.env)
    wait_until(lambda: proxy.get().status == 200 and old.client.keys())

    names.point("redis.test", new.host)
    if old_server == "becomes a replica":
        old.client.slaveof(new.host, new.port)
    elif old_server == "dies":
        old.kill()
    else:
        old.freeze()
    wait_until(lambda: proxy.get().status == 200 and new.client.keys(), interval=0.1)
    assert old_server != "becomes a replica" or "READONLY" in proxy.log


@pytest.mark.parametrize("redis_is", ["up", "down"])
def test_a_flood_of_new_keys_stays_within_max_keys(start_on_redis, redis_server, redis_is):
    limits = {"api": {**BY_KEY, "quota": "3/month"}}
    # With no upstream to wait for, the flood is quick.
    proxy = start_on_redis({**always(**limits), "max_keys": 100, "mode": "decide", "upstream": None},
                           {"redis": redis_server.url, **PATIENT})
    assert proxy.statuses(4, "/", key("ann")) == [200, 200, 200, 429]
    if redis_is == "down":
        stop_keeping_data(redis_server, proxy)
    with proxy.connect() as client:
        assert {client.request("GET", "/", key(n)).status for n in range(2000)} == {200}
    assert metric(proxy, "table_keys") == 100
    assert metric(proxy, "table_evictions_total") == 2001 - 100
    assert ("too many clients to remember" in proxy.log) == (redis_is == "down")

    redis_server.stop()
    wait_for_store(proxy, up=False)
    assert proxy.get("/", key("ann")).status == 429
