"""Seeded load through three proxies, while one fault after another strikes a Cluster.

PENSTOCK_FAULT_SEED picks another order of faults, shards and requests.
"""

import contextlib
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from redis.crc import key_slot

from harness import RedisCluster, wait_until
from redis_support import BY_KEY, STRICT, assert_undisturbed, errors_sent, key, stored_key, wait_for_store
from support import always

SEED = int(os.environ.get("PENSTOCK_FAULT_SEED", 1))
PROXIES = 3
LIMIT = 4
# docs/redis.md: in an outage each instance may admit a limit's worth, and lost data gives back one more.
OUTAGE_BOUND = LIMIT * (1 + PROXIES)
LOSS_BOUND = OUTAGE_BOUND + LIMIT
REQUESTS_A_CLIENT = LOSS_BOUND + 4
CLIENTS_AT_ONCE = 12
MOST_CLIENTS = 2000
TIMEOUT = 0.5
# A frozen Redis stays so for longer than this, so a request that waited for it would show.
LONGEST_WAIT = 2.5

# Two keys in the client's slot and one elsewhere, of which only the first ever refuses.
POLICY = {
    **always(api={**BY_KEY, "rate": f"{LIMIT}/day"}, month={**BY_KEY, "quota": "1000/month"},
             everyone={"by": "global", "rate": "1000000/day"}),
    "threads": 2,
}


class Load:
    """Inside its `with` block new clients keep coming, so some are always part-way through their limit."""

    def __init__(self, proxies, name):
        self.admitted = Counter()
        self.statuses = Counter()
        self.longest_wait = 0
        self.clients = []
        self._proxies = proxies
        self._name = name
        self._dice = random.Random(f"{SEED} {name}")
        self._due = []
        self._open = True
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(6)

    def __enter__(self):
        self._senders = [self._pool.submit(self._send) for _ in range(6)]
        self.let_pass(CLIENTS_AT_ONCE + 3)
        return self

    def __exit__(self, *_):
        self._open = False
        self._pool.shutdown()
        for sender in self._senders:
            sender.result()

    def let_pass(self, clients=CLIENTS_AT_ONCE):
        goal = len(self.clients) + clients
        wait_until(lambda: len(self.clients) >= goal, what="more clients")

    def name_of(self, number):
        return f"{self._name}-{number}"

    def _next(self):
        with self._lock:
            has_room = len(self._due) < CLIENTS_AT_ONCE * REQUESTS_A_CLIENT / 2
            if self._open and has_room and len(self.clients) < MOST_CLIENTS:
                self.clients.append(self.name_of(len(self.clients)))
                self._due += [(self.clients[-1], n % PROXIES) for n in range(REQUESTS_A_CLIENT)]
            return self._due.pop(self._dice.randrange(len(self._due))) if self._due else None

    def _send(self):
        with contextlib.ExitStack() as stack:
            wires = [stack.enter_context(proxy.connect()) for proxy in self._proxies]
            for client, proxy in iter(self._next, None):
                began = time.monotonic()
                status = wires[proxy].request("GET", "/", key(client)).status
                with self._lock:
                    self.longest_wait = max(self.longest_wait, time.monotonic() - began)
                    self.statuses[status] += 1
                    self.admitted[client] += status == 200
                time.sleep(0.005)


def kill(cluster, shard, load):
    """The replica takes over, and the old primary comes back to follow it."""
    old = cluster.primaries[shard]
    old.kill()
    load.let_pass()
    cluster.fail_over(shard, "TAKEOVER")
    load.let_pass()
    old.start()


def restart(cluster, shard, load):
    """It comes back with no data."""
    node = cluster.primaries[shard]
    node.kill()
    (node.directory / "dump.rdb").unlink(missing_ok=True)
    load.let_pass()
    node.start()


def freeze(cluster, shard, load):
    cluster.primaries[shard].freeze()
    time.sleep(LONGEST_WAIT + 0.2)
    load.let_pass()
    cluster.primaries[shard].thaw()


def fill(cluster, shard, load):
    cluster.primaries[shard].client.config_set("maxmemory", 1)
    load.let_pass(2 * CLIENTS_AT_ONCE)
    cluster.primaries[shard].client.config_set("maxmemory", 0)


def flush_scripts(cluster, shard, load):
    for node in cluster.primaries * 3:
        node.client.script_flush()
        load.let_pass(2)


def swap_roles(cluster, shard, load):
    cluster.fail_over(shard)


def reshard(cluster, shard, load):
    """Moves the slots of the clients under way and of the next ones, a key at a time."""
    for target in (shard, (shard + 1) % 3):
        first = len(load.clients) - CLIENTS_AT_ONCE
        names = [stored_key(load.name_of(n)) for n in range(first, first + 5 * CLIENTS_AT_ONCE)]
        names = [name for name in names + cluster.keys("*:everyone:b") if cluster.shard_of(name) != target]
        with cluster.moving({key_slot(name) for name in names}, target) as move:
            for name in names:
                move(name)
            load.let_pass()


def run(cluster, proxies, faults):
    """Yields each fault with the load that ran through it."""
    dice = random.Random(SEED)
    for fault in dice.sample(faults, len(faults)):
        shard = dice.randrange(3)
        with Load(proxies, fault.__name__) as load:
            fault(cluster, shard, load)
            cluster.settle()
            for proxy in proxies:
                wait_for_store(proxy)
            load.let_pass()
        print(f"{fault.__name__} on shard {shard}: {dict(load.statuses)},",
              f"waits of up to {load.longest_wait:.2f} s,",
              f"clients by admissions {sorted(Counter(load.admitted.values()).items())}")
        assert set(load.statuses) == {200, 429}
        yield fault, load


def test_outages_stay_within_the_documented_bound(own, start_on_redis):
    cluster = own(RedisCluster())
    store = {"cluster": cluster.urls, "timeout": f"{TIMEOUT}s"}
    proxies = [start_on_redis(POLICY, store) for _ in range(PROXIES)]
    bounds = {kill: LOSS_BOUND, restart: LOSS_BOUND, freeze: OUTAGE_BOUND, fill: OUTAGE_BOUND}
    for fault, load in run(cluster, proxies, list(bounds)):
        assert load.longest_wait < LONGEST_WAIT
        assert LIMIT <= min(load.admitted.values())
        assert LIMIT < max(load.admitted.values()) <= bounds[fault]


def test_resharding_a_script_flush_and_a_planned_failover_are_exact(own, start_on_redis):
    cluster = own(RedisCluster())
    proxies = [start_on_redis(POLICY, {"cluster": cluster.urls, **STRICT}) for _ in range(PROXIES)]
    for _, load in run(cluster, proxies, [reshard, flush_scripts, swap_roles]):
        assert set(load.admitted.values()) == {LIMIT}
    assert_undisturbed(*proxies)
    for word in ("MOVED", "ASK", "TRYAGAIN", "NOSCRIPT"):
        assert sum(errors_sent(node, word) for node in cluster.nodes) > 0, word
