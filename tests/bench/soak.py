"""Two proxies on one Redis under mixed traffic, while they are reloaded and Redis fails."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from harness import RedisServer, wait_until
from load import Wrk, request
from rig import MIB, NEVER_REFUSES, PLENTY, print_table

CYCLE_SECONDS = 6
EXACT = 50
KEY = {"X-API-Key": "key-@KEY@"}
TRAFFIC = [
    *[request()] * 20,
    request("/files/large.json"),
    request(headers={**KEY, "Connection": "close"}),
    request("/upload", KEY, {"user": "u-@KEY@"}, "POST"),
]


def configuration(redis, cycle):
    by_key = {"by": "header.X-API-Key"}
    return {
        "store": {"redis": redis.url, "on_failure": "local"},
        "log": {"access": "/dev/null"},
        "limits": {
            "api": {**NEVER_REFUSES, "burst": PLENTY - cycle},
            "monthly": {**by_key, "quota": f"{PLENTY}/month"},
            "recent": {**by_key, "algorithm": "sliding_log", "rate": "1000/s"},
            "slots": {**by_key, "in_flight": 1000},
            "tokens": {**NEVER_REFUSES, "charge": {"json": "usage.total_tokens", "reserve": 10}},
            "guesses": {**NEVER_REFUSES, "by": "body.user", "count": [401], "ban": "1min"},
            "exact": {**by_key, "rate": "1/h", "burst": EXACT},
            # Refuses with 503 for as long as the proxy does without Redis.
            "probe": {**NEVER_REFUSES, "on_failure": "deny"},
        },
        "always": ["api", "monthly", "recent"],
        "routes": [
            {"match": "/files/*", "limits": ["slots", "tokens"]}, {"match": "/upload", "limits": ["guesses"]},
            {"match": "/exact", "limits": ["exact"]}, {"match": "/probe", "limits": ["probe"]},
        ],
    }


def faults(redis):
    def outage(begin, end):
        return lambda: (begin(), time.sleep(1), end())

    return itertools.cycle([
        outage(redis.freeze, redis.thaw), redis.client.script_flush, outage(redis.kill, redis.start),
        outage(*(lambda size=size: redis.client.config_set("maxmemory", size) for size in (1, 0)))])


def soak(rig):
    redis = rig.start(RedisServer)
    proxies = [rig.penstock(configuration(redis, 0), redis=False, admin=True) for _ in range(2)]
    loads = [Wrk(TRAFFIC, keys=1000, connections=32) for _ in proxies]
    start, rows = time.monotonic(), []
    for cycle, fault in enumerate(faults(redis), 1):
        with ThreadPoolExecutor() as pool:
            running = [pool.submit(load, proxy.url, CYCLE_SECONDS) for load, proxy in zip(loads, proxies)]
            time.sleep(0.5)
            fault()
            for proxy in proxies:
                proxy.reload(configuration(redis, cycle))
            wait_until(lambda: all(proxy.get("/probe").status == 200 for proxy in proxies))
            key = {"X-API-Key": f"cycle-{cycle}"}
            admitted = [proxy.get("/exact", key).status for proxy in proxies * EXACT].count(200)
            assert admitted == EXACT, f"{admitted} admitted, not {EXACT}, in cycle {cycle}"
            for load in running:
                load.result()
        minutes = (time.monotonic() - start) / 60
        rows.append([minutes, cycle, f"{sum(load.sent for load in loads):,}",
                     max(proxy.resident_bytes() for proxy in proxies) / MIB,
                     max(proxy.descriptors() for proxy in proxies)])
        if minutes >= rig.options.minutes:
            break
    print_table(["Minute", "Faults and reloads", "Requests", "Resident, MiB", "Descriptors"],
                rows[::-max(1, len(rows) // 10)][::-1])
    # The first half lets pools and buffers reach their size.
    settled, (*_, resident, descriptors) = rows[:len(rows) // 2 + 1], rows[-1]
    assert resident <= max(row[3] for row in settled) + 2, "memory grew in the second half"
    assert descriptors <= max(row[4] for row in settled) + 32, "descriptors grew in the second half"
    print(
        f"\nNo request failed, and after each fault the two proxies admitted exactly {EXACT} of {2 * EXACT}."
    )
