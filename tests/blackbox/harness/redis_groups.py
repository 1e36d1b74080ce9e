"""Several real Redis servers that work as one store: under Sentinel, or as a Cluster."""

import contextlib
import itertools
from urllib.parse import urlsplit

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOT_COUNT, key_slot

from .process import free_port, wait_until
from .redis_server import RedisServer


def is_primary(server):
    return server.running and server.client.info("replication")["role"] == "master"


def wait_for_copy(primary, replica):
    """Waits until the replica has all that the primary has now."""
    def has_it():
        state = replica.client.info("replication")
        return state.get("master_link_status") == "up" and state["master_repl_offset"] >= offset

    offset = primary.client.info("replication")["master_repl_offset"]
    wait_until(has_it, what="the replica to catch up")


class _Group:
    def __init__(self):
        self._servers = contextlib.ExitStack()
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def _add(self, *options, **more):
        return self._servers.enter_context(RedisServer(*options, **more))

    def close(self):
        self._servers.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class RedisSentinels(_Group):
    """A primary, its replica and two sentinels. Only the last watches them, so no vote can tie."""

    NAME = "counters"

    def _start(self):
        self.primary = self._add()
        self.replica = self._add("--replicaof", self.primary.host, self.primary.port)
        wait_for_copy(self.primary, self.replica)
        watch = f"sentinel monitor {self.NAME} {self.primary.host} {self.primary.port} 1\n"
        self.sentinels = [self._add("--sentinel", config=text) for text in ("", watch)]
        self._watcher = self.sentinels[-1].client
        self.config = {"name": self.NAME, "addresses": [sentinel.address for sentinel in self.sentinels]}

        def can_promote():
            return any(one.get("master-link-status") == "ok" and one["flags"] == "slave"
                       for one in self._watcher.sentinel_slaves(self.NAME))
        wait_until(can_promote, what="the sentinel to know the replica")

    def fail_over(self, crash):
        """After a crash the sentinel acts by itself. Otherwise it is told to, and the old primary runs on."""
        if crash:
            self.primary.kill()
            self._watcher.sentinel_set(self.NAME, "down-after-milliseconds", 1000)
        else:
            self._watcher.execute_command("SENTINEL", "FAILOVER", self.NAME)
        self.primary, self.replica = self.replica, self.primary
        wait_until(lambda: self._watcher.sentinel_get_master_addr_by_name(self.NAME)[1] == self.primary.port,
                   what="the failover")


class RedisCluster(_Group):
    """Three shards. Nothing fails over by itself until `detect_failures()`, so a busy machine causes none."""

    def __init__(self, *options, replicas=True):
        self._options = options
        self._replicated = replicas
        super().__init__()

    def _start(self):
        self.nodes = []
        self.primaries = [self._add_node() for _ in range(3)]
        self.replicas = [self._add_node() for _ in self.primaries] if self._replicated else []
        self.urls = [node.url for node in self.primaries]
        self._owners = [slot * 3 // SLOT_COUNT for slot in range(SLOT_COUNT)]
        for shard, node in enumerate(self.primaries):
            first = self._owners.index(shard)
            self._tell(node, "ADDSLOTSRANGE", first, first + self._owners.count(shard) - 1)
        self._gossip_until(self._knows_all)
        for primary, replica in zip(self.primaries, self.replicas):
            self._tell(replica, "REPLICATE", primary.id)
        self.settle()

    def _add_node(self):
        bus_port, tls_port = free_port(), free_port()
        tls = ["--tls-port", tls_port] if "--tls-cluster" in self._options else []
        node = self._add("--cluster-enabled", "yes", "--cluster-port", bus_port, *tls,
                         "--cluster-node-timeout", 60_000, "--cluster-allow-replica-migration", "no",
                         "--cluster-require-full-coverage", "no", *self._options)
        node.bus_port = bus_port
        if tls:
            node.url = f"rediss://{node.host}:{tls_port}"
        node.id = self._tell(node, "MYID").decode()
        self.nodes.append(node)
        self._tell(node, "SET-CONFIG-EPOCH", len(self.nodes))
        return node

    @staticmethod
    def _tell(node, *words):
        return node.client.execute_command("CLUSTER", *words)

    def _view(self, node):
        """For each node that it knows, the id of its primary, or "-"."""
        lines = [line.split() for line in self._tell(node, "NODES").decode().splitlines()]
        return {words[0]: words[3] for words in lines if "handshake" not in words[2]}

    def _knows_all(self, node):
        return len(self._view(node)) == len(self.nodes)

    def _knows_all_slots(self, node):
        return b"cluster_slots_assigned:%d" % SLOT_COUNT in self._tell(node, "INFO")

    def _gossip_until(self, condition):
        """News would take many seconds to spread by itself. A MEET carries it at once."""
        def spread():
            running = [node for node in self.nodes if node.running]
            if all(map(condition, running)):
                return True
            for one, other in itertools.permutations(running, 2):
                self._tell(one, "MEET", other.host, other.port, other.bus_port)
        wait_until(spread, what="the Cluster to agree", interval=0.2)

    def settle(self):
        """Waits until every node serves and knows who follows whom, and every replica has caught up."""
        roles = {node.id: "-" for node in self.primaries}
        roles.update((replica.id, primary.id) for primary, replica in zip(self.primaries, self.replicas))
        self._gossip_until(lambda node: self._view(node) == roles and self._knows_all_slots(node))
        wait_until(lambda: all(b"cluster_state:ok" in self._tell(node, "INFO") for node in self.nodes),
                   what="the Cluster to serve")
        for pair in zip(self.primaries, self.replicas):
            wait_for_copy(*pair)

    def add_shard(self):
        """One with no slots and no replica. Returns its number."""
        self.primaries.append(self._add_node())
        self.settle()
        return len(self.primaries) - 1

    def keys(self, pattern="*"):
        return [key for node in self.primaries for key in node.client.keys(pattern)]

    def shard_of(self, key):
        return self._owners[key_slot(key)]

    @contextlib.contextmanager
    def moving(self, slots, shard):
        """The slots are on their way to the shard inside the block. What it yields moves one key ahead."""
        target = self.primaries[shard]
        sources = {slot: self.primaries[self._owners[slot]] for slot in slots if self._owners[slot] != shard}

        def move(*keys):
            source = sources[key_slot(keys[0])]
            port = urlsplit(target.url).port
            source.client.execute_command("MIGRATE", target.host, port, "", 0, 20_000, "KEYS", *keys)

        for slot, source in sources.items():
            self._tell(target, "SETSLOT", slot, "IMPORTING", source.id)
            self._tell(source, "SETSLOT", slot, "MIGRATING", target.id)
        yield move
        for slot, source in sources.items():
            while keys := self._tell(source, "GETKEYSINSLOT", slot, 100):
                move(*keys)
            for node in dict.fromkeys([target, source, *self.primaries]):
                self._tell(node, "SETSLOT", slot, "NODE", target.id)
            self._owners[slot] = shard

    def forget(self, node, other):
        """For a minute, `node` hears nothing of `other`."""
        self._tell(node, "FORGET", other.id)

    def detect_failures(self):
        for node in self.nodes:
            if node.running:
                node.client.config_set("cluster-node-timeout", 1000)

    def fail_over(self, shard, *how):
        """Tells the shard's replica to take over. With "TAKEOVER", it asks nobody."""
        self._tell(self.replicas[shard], "FAILOVER", *how)
        self.wait_for_failover(shard)

    def wait_for_failover(self, shard):
        wait_until(lambda: is_primary(self.replicas[shard]), what="the failover")
        self.primaries[shard], self.replicas[shard] = self.replicas[shard], self.primaries[shard]
