"""What is written to Redis, and what happens when something else is found there."""

import jwt
import pytest

from harness import wait_until
from operator_tools import metric
from redis_support import BY_KEY, EACH_KIND, PATIENT, STRICT, documented, key, states, stored_key, stored_use
from support import HOLD, always, in_parallel, on_own_routes

EACH_SHAPE = {
    "b": {"rate": "3/day"},
    "w": {"quota": "3/month"},
    "l": {"algorithm": "sliding_log", "rate": "3/day"},
    "s": {"in_flight": 3},
    "x": {"rate": "3/day", "ban": "1h"},
}


def test_every_key_has_a_lifetime(own, start_on_redis, redis_server, backend):
    limits = {
        **EACH_KIND,
        "leaky": {"algorithm": "leaky_bucket", "rate": "1/h", "max_delay": 0},
        "logins": {"algorithm": "sliding_log", "rate": "3/day", "count": [401], "ban": "1h"},
        "slots": {"in_flight": 3},
    }
    proxy = start_on_redis(on_own_routes({name: {**BY_KEY, **limit} for name, limit in limits.items()}),
                           {"redis": redis_server.url, **STRICT})
    own(proxy.connect()).send_request("GET", "/slots", HOLD)
    backend.wait_for_requests(1)

    def visit(number):
        with proxy.connect() as client:
            for name in limits:
                for status in (401, 200, 401, 401, 401):
                    client.request("GET", f"/{name}", {**key(number), "X-Status": status})

    in_parallel(visit, range(10))
    lifetimes = {name: redis_server.client.ttl(name) for name in redis_server.client.keys()}
    assert {name.split(b":")[2].decode() for name in lifetimes} == set(limits)
    assert {name[-1:].decode() for name in lifetimes} == set(EACH_SHAPE)
    assert -1 not in lifetimes.values() and max(lifetimes.values()) <= 32 * 86400


@pytest.mark.parametrize("secret", [None, "a secret of the fleet"])
def test_keys_are_named_as_documented(start_on_redis, redis_server, secret):
    store = {"redis": redis_server.url, **STRICT, **({"secret": secret} if secret else {})}
    proxy = start_on_redis(always(api={**BY_KEY, "rate": "3/day"}), store)
    assert proxy.statuses(2, "/", key("ann")) == [200, 200]
    assert redis_server.client.keys() == [stored_key("ann", secret=secret)]
    assert stored_use(redis_server, stored_key("ann", secret=secret)) == 2


@pytest.mark.parametrize("row, limit", [
    ("`token_bucket`", {"rate": "3/day"}),
    ("`fixed_window`", {"quota": "3/month"}),
    ("`sliding_log`", {"algorithm": "sliding_log", "rate": "3/day"}),
])
def test_keys_take_no_more_memory_than_documented(start_on_redis, redis_server, row, limit):
    proxy = start_on_redis({**always(api={**BY_KEY, **limit}), "mode": "decide", "upstream": None},
                           {"redis": redis_server.url, **STRICT})
    count = 1_000_000 >> 8  # Fills Redis's tables, whose sizes are powers of two, as a million would.

    def memory():
        return redis_server.client.info("memory")["used_memory"]

    with proxy.connect() as client:
        for number in range(count):
            assert client.request("GET", "/", key(number)).status == 200
    proxy.stop()
    full = memory()
    redis_server.client.execute_command("FLUSHALL", "SYNC")
    each = (full - memory()) / count
    print(f"{row}: {each:.0f} bytes a key")
    assert 50 < each <= 1.05 * int(documented(row).split()[0])


def test_another_prefix_or_secret_counts_apart(start_on_redis, redis_server):
    for more, statuses in [({}, [200, 429]), ({"prefix": "staging"}, [200, 429]),
                           ({"secret": "one"}, [200, 429]), ({"secret": "one"}, [429, 429])]:
        proxy = start_on_redis(always(api={"rate": "1/day"}), {"redis": redis_server.url, **STRICT, **more})
        assert proxy.statuses(2) == statuses
    prefixes = sorted(name.split(b":")[0] for name in redis_server.client.keys())
    assert prefixes == [b"penstock", b"penstock", b"staging"]


def test_nothing_that_a_client_sends_reaches_redis(start_on_redis, redis_server):
    signing_key = "s" * 32
    token = jwt.encode({"sub": "private-user", "team": "private-team"}, signing_key)
    parts = ["ip", "api_key", "user", "consumer", "header.X-Key", "query.q", "cookie.c", "path.id",
             "jwt.team", "body.email"]
    limits = {f"limit{n}": {"by": part, "rate": "3/day"} for n, part in enumerate(parts)}
    proxy = start_on_redis({
        "identity": {"api_key": {"header": "X-API-Key", "unlisted": "separate"},
                     "user": {"jwt": {"secret": signing_key}}},
        "limits": limits,
        "routes": [{"match": "/things/{id}", "limits": list(limits)}],
    }, {"redis": redis_server.url, **STRICT})
    headers = {"X-API-Key": "private-key", "Authorization": f"Bearer {token}", "X-Key": "private-header",
               "Cookie": "c=private-cookie"}

    with redis_server.client.monitor() as monitor:
        target = "/things/private-path?q=private-query"
        assert proxy.post(target, headers, {"email": "private-body"}, source="127.0.0.77").status == 200
        redis_server.client.echo("the end")
        seen = monitor.connection.read_response()
        while b"the end" not in seen:
            seen += monitor.connection.read_response()
    assert all(f":{name}:b".encode() in seen for name in limits)
    for hidden in ("private", "127.0.0.77", *token.split(".")):
        assert hidden.encode() not in seen


@pytest.mark.parametrize("on_failure, statuses", [("deny", [503] * 4), ("local", [200, 200, 200, 429])])
def test_a_damaged_value_fails_only_its_own_requests(start_on_redis, redis_server, on_failure, statuses):
    proxy = start_on_redis(on_own_routes({shape: {**BY_KEY, **limit} for shape, limit in EACH_SHAPE.items()}),
                           {"redis": redis_server.url, **PATIENT, "on_failure": on_failure})
    for shape in EACH_SHAPE:
        damaged = stored_key("ann", shape, shape)
        redis_server.client.set(damaged, "left by another program")
        theirs, others = in_parallel(lambda name: proxy.statuses(4, f"/{shape}", key(name)), ["ann", "bob"])
        if shape == "s":  # Requests in a row never fill the slots.
            assert (theirs, others) == (statuses[:1] * 4, [200] * 4)
        else:
            assert (theirs, others) == (statuses, [200, 200, 200, 429])
        assert redis_server.client.get(damaged) == b"left by another program"

    assert states(proxy) == ["counting in Redis"]
    assert metric(proxy, "store_fallbacks_total") == 4 * len(EACH_SHAPE)
    assert proxy.log.count("damaged or foreign") == 1 and stored_key("ann", "b").decode() in proxy.log
    redis_server.client.delete(stored_key("ann", "b"))
    assert proxy.get("/b", key("ann")).status == 200


def test_a_foreign_value_in_place_of_the_consumers_stops_no_counting(start_on_redis, redis_server):
    redis_server.client.set("penstock:{overrides}:values", "left by another program")
    proxy = start_on_redis(always(api={"rate": "2/day"}), {"redis": redis_server.url, **STRICT})
    wait_until(lambda: "WRONGTYPE" in proxy.log)
    assert proxy.statuses(3) == [200, 200, 429]
    assert states(proxy) == ["counting in Redis"]
