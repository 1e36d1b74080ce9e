"""What each feature costs, against the plainest limit."""

import hashlib
import json
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import RedisCluster
from load import Wrk, request
from rig import CPUS, NEVER_REFUSES, PLENTY, print_costs, print_table, strict_store

BY_KEY = {"by": "header.X-API-Key"}


def signed_users(rig, count):
    key = rsa.generate_private_key(65537, 2048)
    public = rig.upstream.directory / "users.pem"
    public.write_bytes(
        key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
    )
    tokens = (
        jwt.encode({"sub": f"user-{n}", "exp": int(time.time()) + 3600}, key, "RS256") for n in range(count)
    )
    identity = {"identity": {"user": {"jwt": {"public_key": public.read_text(), "claim": "sub"}}}}
    return identity, [request(headers={"Authorization": f"Bearer {token}"}) for token in tokens]


def login(padding):
    return [request("/upload", {}, {"padding": ["x" * 14] * (padding // 18), "user": "u-@KEY@"}, "POST")]


def limits(rig):
    window = {**BY_KEY, "rate": f"{PLENTY}/h"}
    from_json = {**NEVER_REFUSES, "charge": {"json": "usage.total_tokens", "reserve": 10}}
    identity, signed = signed_users(rig, rig.size(1000))
    # name: the limit, the load, and more configuration
    cases = {
        "Token bucket": (NEVER_REFUSES, {}, {}),
        "Leaky bucket": ({**BY_KEY, "algorithm": "leaky_bucket", "rate": "100000/s"}, {}, {}),
        "Fixed window": ({**window, "algorithm": "fixed_window"}, {}, {}),
        "Sliding window": ({**window, "algorithm": "sliding_window"}, {}, {}),
        "Sliding log": ({**BY_KEY, "algorithm": "sliding_log", "rate": "100/s"}, {}, {}),
        "Sliding log, one key with over 100,000 entries": (
            {**BY_KEY, "algorithm": "sliding_log", "rate": "1000000/h"},
            {"keys": 1},
            {},
        ),
        "Monthly quota": ({**BY_KEY, "quota": f"{PLENTY}/month", "timezone": "Europe/Berlin"}, {}, {}),
        "`in_flight`": ({**BY_KEY, "in_flight": 1000}, {}, {}),
        "`count`, each request refunded": ({**NEVER_REFUSES, "count": [401]}, {}, {}),
        "`charge` from a header": ({**NEVER_REFUSES, "charge": {"header": "X-Cost", "reserve": 10}}, {}, {}),
        "`charge` from 200 bytes of JSON": (from_json, {}, {}),
        "`charge` from 100 KB of JSON": (from_json, {"requests": [request("/files/large.json")]}, {}),
        "By user, 1,000 returning RS256 tokens": (
            {**NEVER_REFUSES, "by": "user"},
            {"requests": signed},
            identity,
        ),
        "By a field of a 100-byte body": ({**NEVER_REFUSES, "by": "body.user"}, {"requests": login(100)}, {}),
        "By a field of a 100 KB body": (
            {**NEVER_REFUSES, "by": "body.user"},
            {"requests": login(100_000)},
            {},
        ),
    }
    rows = []
    for name, (limit, load, config) in cases.items():
        with rig.scope():
            pair = {redis: (rig.penstock(config, redis, limit), Wrk(**load)) for redis in (False, True)}
            for proxy, wrk in pair.values():
                wrk.send_at_least(
                    proxy.url, rig.size(100_000) if wrk.keys == 1 and not rig.options.quick else 0
                )
            memory, shared = rig.measure(pair).values()
        rows.append([name, memory.cpu, shared.cpu, shared.redis])
    print_table(["CPU a request, µs", "In memory", "On Redis", "of which Redis"], rows)


def modes(rig):
    crowd = rig.size(10_000)
    print_costs(
        rig.measure(
            {
                "Proxy, one thread, 64 connections": (rig.penstock(), Wrk()),
                "Decision mode": (rig.penstock({"mode": "decide", "upstream": None}), Wrk()),
                "Two threads, on two CPUs": (rig.penstock({"threads": 2}, cpus=CPUS[:2]), Wrk()),
                f"{crowd:,} connections that pause between requests": (
                    rig.penstock(),
                    Wrk(connections=crowd, pause_ms=300),
                ),
            }
        )
    )


def price_list(routes, consumers, burst=PLENTY):
    """As text, which is much quicker to make at this size."""
    bucket = {"by": "consumer", "rate": "1/min", "burst": burst}
    limits = {"api": bucket, "monthly": {"by": "consumer", "quota": f"{PLENTY}/month"},
              "endpoint": {**bucket, "by": ["consumer", "route"]}}
    lines = ["identity: {api_key: {header: X-API-Key, unlisted: separate}}", "plans: [free, pro]",
             f"limits: {json.dumps(limits)}", "always: [api, monthly]", "routes:"]
    lines += [f'  - {{match: "GET /v1/things{n}/{{id}}", limits: [endpoint]}}' for n in range(routes)]
    lines.append("consumers:")
    for n in range(consumers):
        digest = hashlib.sha256(b"key-%05x" % n).hexdigest()
        lines.append(f'  c{n}: {{plan: {("free", "pro")[n % 2]}, api_keys: ["sha256:{digest}"]}}')
    return "\n".join(lines)


def realistic(rig):
    consumers = rig.size(100_000)
    callers = consumers // 10

    def calls(routes):
        return Wrk([request(f"/v1/things{n}/42") for n in range(routes)], keys=callers)

    for redis in (True, False):
        with rig.scope():
            print_costs(rig.measure({
                "One limit": (rig.penstock(redis=redis), calls(1)),
                "Three limits, one route, one consumer": (rig.penstock(price_list(1, 1), redis), calls(1)),
                f"Three limits, 500 routes, {consumers:,} consumers":
                    (rig.penstock(price_list(500, consumers), redis), calls(500)),
            }, more_rounds=2), subject=f"{callers:,} callers, {'on Redis' if redis else 'in memory'}")
            print()


def telemetry(rig):
    print_costs(rig.measure({
        "Neither": (rig.penstock(), Wrk()),
        "Metrics": (rig.penstock(admin=True), Wrk()),
        "Access log, to a file": (rig.penstock({"log": {"access": "access.log"}}), Wrk()),
    }, more_rounds=3))


def cluster(rig):
    shards = rig.start(RedisCluster, replicas=False)
    sharded = rig.penstock({"store": strict_store(cluster=shards.urls)}, redis=False)
    sharded.stores = shards.primaries
    costs = rig.measure({"One Redis": (rig.penstock(), Wrk()), "Cluster of three shards": (sharded, Wrk())})
    print_costs(costs)
    print("\nCalculated from Redis's CPU, not measured:\n")
    print_table(["Set-up", "Decisions a second on one CPU of Redis", "CPUs for a million a second"],
                [[name, f"{1e6 / cost.redis:,.0f}", cost.redis] for name, cost in costs.items()])
