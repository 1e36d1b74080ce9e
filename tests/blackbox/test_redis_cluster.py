"""A Cluster of three shards."""

import itertools
from collections import Counter

import pytest
from redis.crc import key_slot

from harness import RedisCluster, free_port, wait_until
from operator_tools import metric
from redis_support import (
    BY_KEY,
    EACH_KIND,
    PATIENT,
    STRICT,
    assert_undisturbed,
    errors_sent,
    in_turn,
    key,
    stored_key,
    stored_use,
    tls_options,
    wait_for_store,
    wait_until_counting,
)
from support import (
    HOLD,
    REFUSING_ALGORITHMS,
    always,
    avoid_window_edge,
    in_parallel,
    on_own_routes,
    remaining,
)

THREE = always(api={**BY_KEY, "rate": "3/day"})


@pytest.fixture
def cluster(own):
    return own(RedisCluster())


@pytest.fixture
def bare_cluster(own):
    return own(RedisCluster(replicas=False))


def client_on(cluster, shard):
    names = (f"client-{n}" for n in itertools.count())
    return next(name for name in names if cluster.shard_of(stored_key(name)) == shard)


def slot_of(name):
    return key_slot(stored_key(name))


def test_limits_on_different_identities_work_together(start_on_redis, cluster):
    config = always(api={**BY_KEY, "rate": "3/day"}, address={"rate": "10/day"})
    # One node that answers is enough to find the rest, even a replica.
    store = {"cluster": [f"redis://127.0.0.1:{free_port()}", cluster.replicas[0].url], **STRICT}
    pair = [start_on_redis(config, store) for _ in range(2)]
    for shard in range(3):
        assert in_turn(pair, 5, "/", key(client_on(cluster, shard))) == [200, 200, 200, 429, 429]
    # The refusals have cost the address nothing, and its own cost the key nothing.
    assert in_turn(pair, 4, "/", key("ann")) == [200, 429, 429, 429]
    assert remaining(pair[0].get("/", key("ann"), source="127.0.0.2")) == 1
    assert all(node.client.keys() for node in cluster.primaries)
    assert [errors_sent(node, "MOVED") for node in cluster.nodes] == [0] * 6
    assert_undisturbed(*pair)


def test_a_rush_across_shards_admits_exactly_the_limit(start_on_redis, bare_cluster):
    config = always(api={**BY_KEY, "rate": "1000/day"}, everyone={"by": "global", "rate": "50/day"})
    pair = [start_on_redis(config, {"cluster": bare_cluster.urls, **STRICT}) for _ in range(2)]
    statuses = in_parallel(lambda n: pair[n % 2].statuses(10, "/", key(f"client-{n}")), range(20))
    assert Counter(sum(statuses, [])) == {200: 50, 429: 150}
    for n, seen in enumerate(statuses):
        name = stored_key(f"client-{n}")
        assert stored_use(bare_cluster.primaries[bare_cluster.shard_of(name)], name) == seen.count(200)


def test_a_key_is_followed_while_its_slot_moves_and_after(start_on_redis, bare_cluster):
    cluster, client = bare_cluster, client_on(bare_cluster, 0)
    limits = {name: {**BY_KEY, **limit} for name, limit in EACH_KIND.items()}
    proxy = start_on_redis(on_own_routes(limits), {"cluster": cluster.urls, **STRICT})
    avoid_window_edge(86400, needed=30)

    def visit():
        return {proxy.get(f"/{name}", key(client)).status for name in limits}

    assert visit() == {200}
    with cluster.moving([slot_of(client)], cluster.add_shard()) as move:
        move(*cluster.keys())
        assert visit() == {200}
        assert errors_sent(cluster.primaries[0], "ASK") >= len(limits)
    assert [visit(), visit()] == [{200}, {429}]
    assert errors_sent(cluster.primaries[0], "MOVED") <= 1
    assert_undisturbed(proxy)


def test_several_keys_of_a_moving_slot_are_still_all_or_nothing(start_on_redis, bare_cluster):
    cluster, client = bare_cluster, client_on(bare_cluster, 0)
    config = always(api={**BY_KEY, "rate": "3/day", "ban": "7d"}, month={**BY_KEY, "quota": "10/month"})
    proxy = start_on_redis(config, {"cluster": cluster.urls, **STRICT})
    assert proxy.get("/", key(client)).status == 200
    with cluster.moving([slot_of(client)], 1) as move:
        move(stored_key(client))
        assert proxy.statuses(2, "/", key(client)) == [200, 200]
        refused = proxy.get("/", key(client))
        assert (refused.status, remaining(refused, "month")) == (429, 7)
        assert int(refused.headers["Retry-After"]) > 6 * 86400
    assert sum(errors_sent(node, "TRYAGAIN") for node in cluster.primaries) > 0
    assert stored_use(cluster.primaries[1], stored_key(client, "month", "w")) == 3
    assert_undisturbed(proxy)


def test_slots_are_taken_and_freed_in_a_moving_slot(own, start_on_redis, bare_cluster, backend):
    cluster, client = bare_cluster, client_on(bare_cluster, 0)
    proxy = start_on_redis(always(api={**BY_KEY, "in_flight": 1}), {"cluster": cluster.urls, **STRICT})
    held = own(proxy.connect())
    held.send_request(headers={**key(client), **HOLD})
    backend.wait_for_requests(1)
    with cluster.moving([slot_of(client)], 1):
        assert proxy.get("/", key(client)).status == 429
        backend.release()
        assert held.read_response().status == 200
        wait_until(lambda: not cluster.keys())
        assert proxy.statuses(3, "/", key(client)) == [200] * 3
    assert_undisturbed(proxy)


def test_a_lapsed_slot_is_taken_again_in_a_moving_slot(start_on_redis, bare_cluster):
    cluster, client = bare_cluster, client_on(bare_cluster, 0)
    proxy = start_on_redis(always(api={**BY_KEY, "in_flight": 1}), {"cluster": cluster.urls, **STRICT})
    cluster.primaries[0].client.zadd(stored_key(client, shape="s"), {"of a dead instance": 1})
    with cluster.moving([slot_of(client)], 1):
        assert proxy.get("/", key(client)).status == 200
    assert_undisturbed(proxy)


def test_a_counter_is_reset_in_a_moving_slot(start_on_redis, bare_cluster):
    cluster, client = bare_cluster, client_on(bare_cluster, 0)
    limits = {name: {**BY_KEY, **limit} for name, limit in {**EACH_KIND, "slots": {"in_flight": 1}}.items()}
    proxy = start_on_redis(always(**limits), {"cluster": cluster.urls, **STRICT})
    assert proxy.statuses(4, "/", key(client)) == [200, 200, 200, 429]
    cluster.primaries[0].client.zadd(stored_key(client, "slots", "s"), {"never lapses": 2 ** 50})
    with cluster.moving([slot_of(client)], 1):
        for name in limits:
            assert proxy.admin("DELETE", f"/api/usage?limit={name}&key={client}").status < 300
        assert proxy.get("/", key(client)).status == 200
    assert_undisturbed(proxy)


def test_a_planned_failover_loses_nothing(start_on_redis, cluster):
    proxy = start_on_redis(THREE, {"cluster": cluster.urls, **STRICT})
    client = client_on(cluster, 0)
    assert proxy.statuses(2, "/", key(client)) == [200, 200]
    cluster.fail_over(0)
    cluster.settle()
    assert proxy.statuses(2, "/", key(client)) == [200, 429]
    assert stored_use(cluster.primaries[0], stored_key(client)) == 3
    assert_undisturbed(proxy)


def test_a_dead_shard_touches_only_its_own_keys_until_its_replica_takes_over(start_on_redis, cluster):
    proxy = start_on_redis(THREE, {"cluster": cluster.urls[:1], **STRICT})
    clients = [client_on(cluster, shard) for shard in range(3)]

    def visit():
        return [proxy.get("/", key(client)).status for client in clients]

    assert visit() == [200, 200, 200]
    cluster.settle()
    cluster.primaries[0].kill()
    assert visit() == [503, 200, 200]
    assert [metric(proxy, "store_server_up", server=node.address) for node in cluster.primaries] == [0, 1, 1]

    cluster.detect_failures()
    cluster.wait_for_failover(0)
    wait_until_counting(proxy, cluster.primaries[0])
    wait_for_store(proxy)
    # Each thread finds the new primary by itself, and the metrics tell of the first.
    wait_until(lambda: proxy.get("/", key(clients[0])).status == 200)
    assert [visit(), visit()] == [[200, 200, 200], [429, 429, 429]]


def test_a_node_that_has_missed_a_failover_is_passed_over(start_on_redis, cluster):
    stale = cluster.replicas[1]
    proxy = start_on_redis(THREE, {"cluster": [stale.url], **STRICT})
    client = client_on(cluster, 0)
    assert proxy.statuses(2, "/", key(client)) == [200, 200]
    cluster.settle()
    cluster.forget(stale, cluster.replicas[0])
    cluster.primaries[0].kill()
    cluster.fail_over(0, "TAKEOVER")
    wait_until(lambda: proxy.get("/", key(client)).status == 200)
    assert proxy.statuses(2, "/", key(client)) == [429, 429]


def test_every_shard_is_reached_over_tls(own, start_on_redis, authority):
    certificate = authority.issue()
    cluster = own(RedisCluster("--tls-cluster", "yes", *tls_options(authority, certificate), replicas=False))
    tls = {"ca": authority.ca, **certificate.config}
    proxy = start_on_redis(THREE, {"cluster": cluster.urls[:1], "tls": tls, **STRICT})
    clients = [client_on(cluster, shard) for shard in range(3)]
    assert [proxy.get("/", key(client)).status for client in clients] == [200] * 3
    with cluster.moving([slot_of(clients[0])], 1) as move:
        move(stored_key(clients[0]))
    for client in clients:
        assert proxy.statuses(3, "/", key(client)) == [200, 200, 429]
    assert_undisturbed(proxy)


def test_a_frozen_shard_holds_up_no_other(own, start_on_redis, bare_cluster):
    proxy = start_on_redis(THREE, {"cluster": bare_cluster.urls, **PATIENT})
    stuck, free = (client_on(bare_cluster, shard) for shard in range(2))
    bare_cluster.primaries[0].freeze()
    waiting = own(proxy.connect())
    waiting.send_request(headers=key(stuck))
    assert proxy.statuses(4, "/", key(free)) == [200, 200, 200, 429]
    assert waiting.is_silent(0.1)
    bare_cluster.primaries[0].thaw()
    assert waiting.read_response().status == 200
    assert_undisturbed(proxy)


def test_a_consumer_reaches_every_instance(start_on_redis, bare_cluster):
    config = {**always(api={"by": "consumer", "rate": "3/day", "plans": {"pro": {"rate": "900/day"}}}),
              "plans": ["free", "pro"]}
    one, other = (start_on_redis(config, {"cluster": bare_cluster.urls, **STRICT}) for _ in range(2))
    assert one.admin("PUT", "/api/consumers/acme", {"plan": "pro", "ips": ["127.0.0.1"]}).status < 300
    wait_until(lambda: other.get().headers["X-RateLimit-Limit"] == "900", interval=0.1)


@pytest.fixture
def after_a_refused_rush(own, start_on_redis, bare_cluster):
    """A proxy that has admitted one request, and then had 20 at once refused by another shard."""
    def start(limit):
        # A limit with `count` is never refused from memory, so each request goes to both shards.
        config = always(api=limit, account={**BY_KEY, "rate": "1/day", "count": ["2xx"]})
        proxy = start_on_redis({**config, "threads": 1}, {"cluster": bare_cluster.urls, **STRICT})
        avoid_window_edge(86400, needed=30)
        clients = [own(proxy.connect()) for _ in range(20)]
        assert [client.request(headers=key("ann")).status for client in clients] == [200] + [429] * 19
        proxy.freeze()  # So that they all come in one batch.
        for client in clients:
            client.send_request(headers=key("ann"))
        proxy.thaw()
        assert [client.read_response().status for client in clients] == [429] * 20
        return proxy
    return start


@pytest.mark.parametrize("algorithm", REFUSING_ALGORITHMS)
def test_equal_requests_that_another_shard_refuses_cost_nothing(after_a_refused_rush, algorithm):
    proxy = after_a_refused_rush({"algorithm": algorithm, "rate": "100/day"})
    assert remaining(proxy.get("/", key("bob"))) == 98
    assert_undisturbed(proxy)


def test_only_charges_that_stand_earn_a_ban(after_a_refused_rush):
    proxy = after_a_refused_rush({"rate": "3/day", "ban": "7d"})
    responses = [proxy.get("/", key(name)) for name in ("bob", "cy", "di")]
    assert [response.status for response in responses] == [200, 200, 429]
    assert int(responses[-1].headers["Retry-After"]) == 7 * 86400
    assert_undisturbed(proxy)
