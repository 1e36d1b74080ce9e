"""A primary that sentinels name."""

import time

import pytest

from harness import RedisSentinels, RedisServer, free_port, wait_until
from harness.redis_groups import wait_for_copy
from redis_support import (
    BY_KEY,
    PATIENT,
    STRICT,
    add_documented_user,
    in_turn,
    key,
    states,
    stored_key,
    stored_use,
    tls_options,
    wait_until_counting,
)
from support import always

QUOTA = always(api={**BY_KEY, "quota": "10/month"})
ANN = stored_key("ann", shape="w")


@pytest.fixture
def group(own):
    return own(RedisSentinels())


def start_sentinel(own, primary, *options, port=None, quorum=1, more=""):
    watch = f"sentinel monitor counters 127.0.0.1 {port or primary.port} {quorum}\n{more}"
    return own(RedisServer("--sentinel", *options, config=watch))


def test_counts_survive_a_crash_of_the_primary(start_on_redis, group):
    pair = [start_on_redis({**QUOTA, "threads": 2}, {"sentinel": group.config, **PATIENT}) for _ in range(2)]
    assert in_turn(pair, 4, "/", key("ann")) == [200] * 4
    wait_for_copy(group.primary, group.replica)
    group.primary.kill()
    for proxy in pair:
        proxy.wait_for_log("is down")
    assert in_turn(pair, 3, "/", key("ann")) == [200] * 3

    group.fail_over(crash=True)
    wait_until(lambda: stored_use(group.primary, ANN) == 7)
    for proxy in pair:
        wait_until_counting(proxy, group.primary)
        wait_until(lambda: proxy.admin("GET", "/api/usage?limit=api&key=ann").status == 200)
    assert in_turn(pair, 5, "/", key("ann")) == [200, 200, 200, 429, 429]


def test_a_planned_failover_is_followed_while_the_old_primary_still_takes_writes(start_on_redis, group):
    proxy = start_on_redis(QUOTA, {"sentinel": group.config, **STRICT})
    assert proxy.statuses(8, "/", key("ann")) == [200] * 8
    wait_for_copy(group.primary, group.replica)
    group.fail_over(crash=False)
    wait_until_counting(proxy, group.primary)
    proxy.wait_for_log("no longer using")
    assert proxy.statuses(3, "/", key("ann")) == [200, 200, 429]
    assert stored_use(group.primary, ANN) == 10
    assert "is down" not in states(proxy)


def test_dead_sentinels_are_passed_over_and_stop_no_counting(own, start_on_redis, redis_server):
    frozen, living = (start_sentinel(own, redis_server) for _ in range(2))
    frozen.freeze()
    addresses = [f"127.0.0.1:{free_port()}", frozen.address, living.address]
    proxy = start_on_redis(QUOTA, {"sentinel": {"name": "counters", "addresses": addresses}, **STRICT})
    assert proxy.get("/", key("ann")).status == 200
    living.kill()
    time.sleep(1.2)  # They are asked every second.
    assert proxy.statuses(10, "/", key("ann")) == [200] * 9 + [429]


def test_a_sentinel_that_names_a_dead_primary_is_passed_over(own, start_on_redis, redis_server):
    stale, current = start_sentinel(own, redis_server, port=free_port()), start_sentinel(own, redis_server)
    sentinel = {"name": "counters", "addresses": [stale.address, current.address]}
    proxy = start_on_redis(QUOTA, {"sentinel": sentinel, **STRICT})
    wait_until(lambda: proxy.get("/", key("ann")).status == 200)
    time.sleep(1.2)  # It stays with the one that was right.
    assert proxy.statuses(10, "/", key("ann")) == [200] * 9 + [429]


def test_an_election_among_three_sentinels_is_followed(own, start_on_redis, redis_server):
    replica = own(RedisServer("--replicaof", redis_server.host, redis_server.port))
    wait_for_copy(redis_server, replica)
    # A tied vote is repeated after twice this.
    more = "sentinel failover-timeout counters 2000"
    sentinels = [start_sentinel(own, redis_server, quorum=2, more=more) for _ in range(3)]
    for sentinel in sentinels:
        wait_until(lambda: sentinel.client.sentinel_master("counters")["num-other-sentinels"] == 2)
    store = {"name": "counters", "addresses": [sentinel.address for sentinel in sentinels]}
    proxy = start_on_redis(QUOTA, {"sentinel": store, **STRICT})
    assert proxy.statuses(8, "/", key("ann")) == [200] * 8
    wait_for_copy(redis_server, replica)

    redis_server.kill()
    sentinels[0].kill()
    for sentinel in sentinels[1:]:
        sentinel.client.sentinel_set("counters", "down-after-milliseconds", 1000)
    wait_until(lambda: proxy.get("/", key("ann")).status == 200)
    assert proxy.statuses(2, "/", key("ann")) == [200, 429]
    assert stored_use(replica, ANN) == 10


def test_it_starts_before_its_sentinel(own, start_proxy, redis_server):
    sentinel = start_sentinel(own, redis_server)
    sentinel.stop()
    store = {"sentinel": {"name": "counters", "addresses": [sentinel.address]}, **PATIENT}
    proxy = start_proxy({**QUOTA, "store": store})
    assert proxy.statuses(11, "/", key("ann")) == [200] * 10 + [429]
    sentinel.start()
    wait_until(lambda: stored_use(redis_server, ANN) == 10)
    proxy.wait_for_log("is up again")
    assert "no longer using" not in states(proxy)


def test_a_replica_is_not_taken_for_the_primary(own, start_proxy, redis_server):
    redis_server.client.config_set("replica-read-only", "no")
    redis_server.client.slaveof("127.0.0.1", free_port())
    sentinel = {"name": "counters", "addresses": [start_sentinel(own, redis_server).address]}
    proxy = start_proxy({**QUOTA, "store": {"sentinel": sentinel, **STRICT}})
    assert proxy.get().status == 503
    proxy.wait_for_log("it is a replica")


@pytest.mark.parametrize("mistake, cause", [
    ({"name": "typo"}, 'knows no primary named "typo"'),
    ({"sentinel_password": "hush-wrong"}, "refuses access"),
])
def test_a_mistake_is_named(own, start_proxy, redis_server, mistake, cause):
    address = start_sentinel(own, redis_server, more="requirepass hush").address
    sentinel = {"name": "counters", "addresses": [address], "sentinel_password": "hush", **mistake}
    proxy = start_proxy({**QUOTA, "store": {"sentinel": sentinel, **STRICT}})
    assert proxy.get().status == 503
    proxy.wait_for_log(cause)
    assert "hush" not in proxy.log


def test_tls_and_separate_credentials_for_sentinels_and_primary(own, start_on_redis, authority):
    certificate = authority.issue()
    tls = tls_options(authority, certificate)
    primary_port, sentinel_port = free_port(), free_port()
    primary = own(RedisServer("--tls-port", primary_port, *tls))
    add_documented_user(primary, "for-the-primary", "Sentinel", "a database number")
    start_sentinel(own, primary, "--tls-port", sentinel_port, *tls, port=primary_port,
                   more="user asker on >for-the-sentinel +sentinel|get-master-addr-by-name")
    proxy = start_on_redis(QUOTA, {
        "sentinel": {"name": "counters", "addresses": [f"rediss://127.0.0.1:{sentinel_port}"],
                     "user": "penstock", "password": "for-the-primary", "db": 3,
                     "sentinel_user": "asker", "sentinel_password": "for-the-sentinel"},
        "tls": {"ca": authority.ca, **certificate.config},
        **STRICT,
    })
    assert proxy.statuses(11, "/", key("ann")) == [200] * 10 + [429]
    assert list(primary.client.info("keyspace")) == ["db3"]
