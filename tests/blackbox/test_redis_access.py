"""Passwords, ACL users, databases and TLS."""

import time
from urllib.parse import quote

import pytest
from redis.crc import key_slot

from harness import Authority, RedisCluster, RedisServer, free_port, wait_until
from operator_tools import scrape
from redis_support import (
    BY_KEY,
    EACH_KIND,
    STRICT,
    add_documented_user,
    assert_undisturbed,
    key,
    states,
    stored_key,
    tls_options,
    wait_for_store,
)
from support import always, on_own_routes

PASSWORD = "hush@:/%-hush"
TWO = always(api={"rate": "2/day"})


def url(server, user="", password=PASSWORD, path=""):
    return f"redis://{user}:{quote(password, safe='')}@{server.address}{path}"


def assert_stays_shut_out(proxy, state, cause):
    for _ in range(5):
        assert proxy.get().status == 503
        time.sleep(0.05)
    assert states(proxy) == [state] and cause in proxy.log
    assert "hush" not in proxy.log + scrape(proxy) + proxy.admin("GET", "/readyz").text


@pytest.fixture
def start_unchecked(start_proxy):
    def start(**store):
        return start_proxy({**TWO, "log": {"level": "debug"}, "store": {**STRICT, **store}}, admin=True)
    return start


def test_a_password_and_a_database_number_hold_across_connections(start_on_redis, redis_server):
    client = redis_server.client
    client.config_set("requirepass", PASSWORD)
    proxy = start_on_redis(TWO, {"redis": url(redis_server, path="/5"), **STRICT})
    assert proxy.get().status == 200
    assert client.client_kill_filter(_type="normal", skipme=True) > 0
    wait_until(lambda: proxy.get().status == 200)
    assert proxy.get().status == 429
    assert list(client.info("keyspace")) == ["db5"]


def test_a_database_that_does_not_exist_is_named(start_unchecked, redis_server):
    proxy = start_unchecked(redis=f"{redis_server.url}/99")
    assert_stays_shut_out(proxy, "is down", "DB index is out of range")


@pytest.mark.parametrize("required, user, password, cause", [
    (PASSWORD, "", "hush-wrong", "wrong credentials"),
    (PASSWORD, "nobody", PASSWORD, "wrong credentials"),
    (PASSWORD, "", None, "credentials are missing"),
    ("", "", PASSWORD, "the server wants none"),
])
def test_wrong_credentials_are_said_plainly(start_unchecked, redis_server, required, user, password, cause):
    redis_server.client.config_set("requirepass", required)
    proxy = start_unchecked(redis=url(redis_server, user, password) if password else redis_server.url)
    assert_stays_shut_out(proxy, "refuses access", cause)


def test_a_server_that_repeats_the_password_does_not_get_it_logged(own, start_unchecked):
    server = own(RedisServer(config='rename-command AUTH ""'))
    assert_stays_shut_out(start_unchecked(redis=url(server)), "refuses access", "does not accept")


def test_wrong_credentials_after_an_outage_are_said_and_can_be_put_right(start_unchecked, redis_server):
    redis_server.stop()
    proxy = start_unchecked(redis=url(redis_server, "penstock"))
    proxy.wait_for_log("is down")
    redis_server.start()
    proxy.wait_for_log("refuses access")
    add_documented_user(redis_server, PASSWORD)
    wait_for_store(proxy)
    assert proxy.statuses(3) == [200, 200, 429]


def test_the_documented_acl_is_enough(start_on_redis, redis_server):
    add_documented_user(redis_server, PASSWORD)
    limits = {
        **EACH_KIND,
        "logins": {"algorithm": "sliding_log", "rate": "3/day", "count": [401], "ban": "1h"},
        "slots": {"in_flight": 3},
    }
    config = {**on_own_routes(limits), "plans": ["free", "pro"]}
    proxy = start_on_redis(config, {"redis": url(redis_server, "penstock"), **STRICT})
    for name in limits:
        statuses = [proxy.get(f"/{name}", {"X-Status": sent}).status for sent in (401, 200, 401, 401, 401)]
        assert statuses[:2] == [401, 200] and statuses[-1] == (401 if name == "slots" else 429)
        assert proxy.admin("DELETE", f"/api/usage?limit={name}&key=127.0.0.1").status < 300
    for method, body in [("PUT", {"plan": "pro", "ips": ["192.0.2.7"]}), ("GET", None), ("DELETE", None)]:
        assert proxy.admin(method, "/api/consumers/acme", body).status < 300
    assert_undisturbed(proxy)
    assert redis_server.client.acl_log() == []


def test_the_documented_acl_is_enough_for_a_cluster_with_a_moving_slot(own, start_on_redis):
    cluster = own(RedisCluster(replicas=False))
    for node in cluster.nodes:
        add_documented_user(node, PASSWORD, "Cluster")
    proxy = start_on_redis(always(api={**BY_KEY, "rate": "2/day"}),
                           {"cluster": [url(cluster.nodes[0], "penstock")], **STRICT})
    ann = stored_key("ann")
    with cluster.moving([key_slot(ann)], (cluster.shard_of(ann) + 1) % 3):
        assert proxy.statuses(3, "/", key("ann")) == [200, 200, 429]
    assert [node.client.acl_log() for node in cluster.nodes] == [[], [], []]


@pytest.mark.parametrize("taken", ["-eval", "-evalsha", "-time", "-set", "-zadd", "resetkeys"])
def test_an_acl_that_lacks_something_is_named_once(start_unchecked, redis_server, taken):
    add_documented_user(redis_server, PASSWORD)
    redis_server.client.execute_command("ACL", "SETUSER", "penstock", taken)
    assert_stays_shut_out(start_unchecked(redis=url(redis_server, "penstock")), "refuses access", "NOPERM")


@pytest.fixture
def start_tls_redis(own, authority):
    """Its plain port is for the test. Returns the port that speaks TLS."""
    def start(certificate, wants_client_certificate=False):
        port = free_port()
        own(RedisServer("--tls-port", port, *tls_options(authority, certificate),
                        "--tls-auth-clients", "yes" if wants_client_certificate else "no"))
        return port
    return start


@pytest.mark.parametrize("name, host, more", [
    ("localhost", "localhost", {}),
    ("127.0.0.1", "127.0.0.1", {}),
    ("redis.test", "127.0.0.1", {"server_name": "redis.test"}),
])
def test_tls_with_a_private_authority(start_on_redis, start_tls_redis, authority, name, host, more):
    port = start_tls_redis(authority.issue(name))
    tls = {"ca": authority.ca, **more}
    proxy = start_on_redis(TWO, {"redis": f"rediss://{host}:{port}", "tls": tls, **STRICT})
    assert proxy.statuses(3) == [200, 200, 429]
    assert_undisturbed(proxy)


@pytest.mark.parametrize("fault, cause", [
    ("name", "mismatch"), ("authority", "unable to get local issuer"), ("expiry", "expired")])
def test_a_bad_certificate_is_refused_unless_verify_is_off(
        start_unchecked, start_tls_redis, authority, tmp_path, fault, cause):
    issuer = Authority(tmp_path) if fault == "authority" else authority
    certificate = issuer.issue("redis.test" if fault == "name" else "localhost",
                               days=-1 if fault == "expiry" else 1)
    address = f"rediss://localhost:{start_tls_redis(certificate)}"
    assert_stays_shut_out(start_unchecked(redis=address, tls={"ca": authority.ca}), "is down", cause)
    assert start_unchecked(redis=address, tls={"verify": False}).statuses(3) == [200, 200, 429]


def test_a_client_certificate(start_unchecked, start_tls_redis, authority):
    address = f"rediss://localhost:{start_tls_redis(authority.issue(), wants_client_certificate=True)}"
    without = start_unchecked(redis=address, tls={"ca": authority.ca})
    assert_stays_shut_out(without, "is down", "may want a client certificate")
    proxy = start_unchecked(redis=address, tls={"ca": authority.ca, **authority.issue("penstock").config})
    assert proxy.statuses(3) == [200, 200, 429]
