"""A Redis that answers, but with an error."""

import contextlib
import time

import pytest
import redis

from harness import Nginx, RedisCluster, RedisServer, free_port, wait_until
from redis_support import BY_KEY, PATIENT, STRICT, key, states, stored_key, stored_use, wait_for_store
from support import always

QUOTA = always(api={**BY_KEY, "quota": "10/month"})


@contextlib.contextmanager
def setting(server, name, value):
    before = server.client.config_get(name)[name]
    server.client.config_set(name, value)
    yield
    server.client.config_set(name, before)


@contextlib.contextmanager
def in_background(server, *command):
    connection = server.client.connection_pool.get_connection(command[0])
    connection.send_command(*command)
    yield
    connection.disconnect()


@contextlib.contextmanager
def as_replica(server):
    server.client.slaveof("127.0.0.1", free_port())
    yield
    server.client.slaveof()


@contextlib.contextmanager
def as_stale_replica(server):
    server.client.config_set("replica-read-only", "no")
    with setting(server, "replica-serve-stale-data", "no"), as_replica(server):
        yield


@contextlib.contextmanager
def unable_to_save(server):
    (server.directory / "dump.rdb").mkdir()
    with setting(server, "save", "3600 1"):
        server.client.bgsave()
        wait_until(lambda: server.client.info("persistence")["rdb_last_bgsave_status"] == "err")
        yield


@contextlib.contextmanager
def busy(server):
    script = "for _ = 1, 1e10 do end"  # It ends by itself, should the test not get to kill it.
    with setting(server, "busy-reply-threshold", 10), in_background(server, "EVAL", script, 0):
        yield
        server.client.script_kill()
        wait_until(lambda: answers(server))


@contextlib.contextmanager
def loading(server):
    server.client.config_set("rdbcompression", "no")
    server.client.mset({f"filler:{n}": "x" * 1024 for n in range(2000)})
    with setting(server, "key-load-delay", 10_000), in_background(server, "DEBUG", "RELOAD"):
        yield
    wait_until(lambda: answers(server))


def answers(server):
    with contextlib.suppress(redis.RedisError):
        return server.client.dbsize() >= 0


FAULTS = {
    "OOM": lambda server: setting(server, "maxmemory", 1),
    "NOREPLICAS": lambda server: setting(server, "min-replicas-to-write", 1),
    "MISCONF": unable_to_save,
    "READONLY": as_replica,
    "MASTERDOWN": as_stale_replica,
    "BUSY": busy,
    "LOADING": loading,
}


@pytest.mark.parametrize("word", FAULTS)
def test_a_redis_that_will_not_write_is_down_until_it_will(own, start_on_redis, word):
    server = own(RedisServer("--enable-debug-command", "local",
                             "--loading-process-events-interval-bytes", 1024))
    proxy = start_on_redis(QUOTA, {"redis": server.url, **PATIENT})
    assert proxy.statuses(2, "/", key("ann")) == [200] * 2
    with FAULTS[word](server):
        wait_until(lambda: proxy.get("/", key(time.time())).status == 200 and word in proxy.log)
        assert proxy.statuses(9, "/", key("ann")) == [200] * 8 + [429]
        time.sleep(0.5)  # Reads still work, and must not pass for a recovery.
        assert states(proxy) == ["counting in Redis", "is down"]
    wait_until(lambda: stored_use(server, stored_key("ann", shape="w")) == 10)
    assert states(proxy) == ["counting in Redis", "is down", "is up again"]


def test_a_request_that_redis_turns_down_is_added_later(start_on_redis, redis_server):
    proxy = start_on_redis(QUOTA, {"redis": redis_server.url, **PATIENT})
    with setting(redis_server, "maxmemory", 1):
        assert proxy.get("/", key("ann")).status == 200
    wait_until(lambda: stored_use(redis_server, stored_key("ann", shape="w")) == 1)


def test_a_cluster_given_as_one_redis_is_named_once(own, start_proxy):
    cluster = own(RedisCluster(replicas=False))
    for url in cluster.urls:
        proxy = start_proxy({**QUOTA, "store": {"redis": url, **STRICT}})
        statuses = set()
        for number in range(10):
            statuses.add(proxy.get("/", key(number)).status)
            time.sleep(0.01)
        assert states(proxy) == ["is down"] and "list it under store.cluster" in proxy.log
        assert statuses == {503}


def test_one_redis_given_as_a_cluster_is_named(start_proxy, redis_server):
    proxy = start_proxy({**QUOTA, "store": {"cluster": [redis_server.url], **STRICT}})
    assert proxy.get().status == 503
    proxy.wait_for_log("cluster support disabled")


def test_a_cluster_that_is_down_as_a_whole_is_waited_for(own, start_on_redis):
    cluster = own(RedisCluster("--cluster-require-full-coverage", "yes", replicas=False))
    proxy = start_on_redis(QUOTA, {"cluster": cluster.urls, **PATIENT})
    owner = cluster.primaries[cluster.shard_of(stored_key("ann"))]
    slot = owner.client.execute_command("CLUSTER", "KEYSLOT", stored_key("ann"))
    assert proxy.statuses(2, "/", key("ann")) == [200] * 2
    owner.client.execute_command("CLUSTER", "DELSLOTS", slot ^ 1)
    wait_for_store(proxy, up=False)
    assert proxy.statuses(9, "/", key("ann")) == [200] * 8 + [429]
    assert "CLUSTERDOWN" in proxy.log
    owner.client.execute_command("CLUSTER", "ADDSLOTS", slot ^ 1)
    cluster.settle()
    wait_until(lambda: stored_use(owner, stored_key("ann", shape="w")) == 10)


def test_a_server_that_is_not_redis_is_named(start_proxy, own):
    web_server = own(Nginx("server { listen 127.0.0.1:@PORT@; }"))
    proxy = start_proxy({**QUOTA, "store": {"redis": f"redis://127.0.0.1:{web_server.port}", **STRICT}})
    assert proxy.get().status == 503
    proxy.wait_for_log("not in Redis's protocol")
