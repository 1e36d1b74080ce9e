"""The RateLimit fields and Retry-After, and that what they say is true."""

import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from harness import Reply, free_port
from support import REFUSING_ALGORITHMS, always, avoid_window_edge, in_parallel, remaining, sleep_until

ALL_DIALECTS = {"headers": ["ietf", "ietf-06", "x-ratelimit"]}
FIELDS = {
    "ietf": {"ratelimit", "ratelimit-policy"},
    "ietf-06": {"ratelimit-limit", "ratelimit-remaining", "ratelimit-reset"},
    "x-ratelimit": {"x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"},
}


def limit_fields(response):
    return {name.lower() for name, _ in response.headers if "ratelimit" in name.lower()}


def single_valued(response):
    """Limit, Remaining and Reset in seconds, once the two dialects are seen to agree."""
    draft, legacy = (
        [int(response.headers[f"{prefix}RateLimit-{name}"]) for name in ("Limit", "Remaining", "Reset")]
        for prefix in ("", "X-")
    )
    assert legacy[:2] == draft[:2]
    assert legacy[2] - time.time() == about(draft[2])
    return tuple(draft)


def about(seconds):
    return pytest.approx(seconds, abs=5)


def until_refused(proxy, target="/"):
    """The first refusal, with the times just before and after it."""
    for _ in range(100):
        before = time.monotonic()
        if (response := proxy.get(target)).status != 200:
            assert response.status == 429
            return response, before, time.monotonic()
    raise AssertionError(f"{target} is never refused")


@pytest.mark.parametrize("dialects", [None, [], ["ietf"], ["ietf-06"], ["x-ratelimit"]], ids=str)
def test_only_the_chosen_dialects_are_sent(start_proxy, dialects):
    proxy = start_proxy(
        {**always(api={"rate": "1/h"}), **({} if dialects is None else {"headers": dialects})}
    )
    expected = set().union(
        *(FIELDS[name] for name in (["ietf", "x-ratelimit"] if dialects is None else dialects))
    )
    admitted, refused = proxy.get(), proxy.get()
    assert limit_fields(admitted) == limit_fields(refused) == expected
    assert "Retry-After" not in admitted.headers and int(refused.headers["Retry-After"]) == about(3600)


def test_refusal_in_full(start_proxy, store):
    limits = always(steady={"rate": "10/h", "burst": 2}, daily={"algorithm": "sliding_log", "rate": "1000/d"})
    proxy = start_proxy({**limits, **ALL_DIALECTS, **store})
    first, _, refused = proxy.get(), proxy.get(), proxy.get()
    assert single_valued(first) == (2, 1, about(360))
    wait = int(refused.headers["Retry-After"])
    assert (refused.line, wait) == ("HTTP/1.1 429 Too Many Requests", about(360))
    assert refused.headers["RateLimit-Policy"] == '"steady";q=10;w=3600, "daily";q=1000;w=86400'
    assert refused.headers["RateLimit"].startswith(f'"steady";a=0;w={wait};r=0;t={wait}, "daily";a=998;w=')
    assert all((state["a"], state["w"]) == (state["r"], state["t"]) for state in refused.members().values())
    assert single_valued(refused) == (2, 0, wait)
    assert refused.headers["Content-Type"] == "application/problem+json"
    assert refused.json() == {
        "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
        "title": "Too Many Requests",
        "status": 429,
        "violated-policies": ["steady"],
        "retry_after": wait,
    }


def test_single_valued_fields_follow_the_least_remaining_and_then_the_longest_wait(start_proxy, store):
    limits = always(wide={"rate": "100/d"}, short={"rate": "2/10min"}, long={"rate": "3/3h"})
    routes = [{"match": "/heavy", "cost": {"long": 2}}]
    proxy = start_proxy({**limits, "routes": routes, **ALL_DIALECTS, **store})
    assert single_valued(proxy.get()) == (2, 1, about(300))
    assert single_valued(proxy.get()) == (2, 0, about(600))
    refused = proxy.get("/heavy")
    assert single_valued(refused) == (3, 1, about(3600))
    assert int(refused.headers["Retry-After"]) == about(3600)
    assert sorted(refused.json()["violated-policies"]) == ["long", "short"]


def test_retry_after_is_exact_for_every_algorithm(start_proxy, store):
    kinds = {name: {"algorithm": name, "rate": "2/3s"} for name in REFUSING_ALGORITHMS}
    kinds["leaky_bucket"] = {"algorithm": "leaky_bucket", "rate": "2/3s", "queue": 0}
    limits = {**kinds, "longer": {"by": "route", "algorithm": "sliding_log", "rate": "1/4s"}}
    routes = []
    for name, limit in kinds.items():
        limits[f"{name}-2"] = {**limit, "rate": "1/2s"}
        routes += [
            {"match": f"/{name}", "limits": [name]},
            {"match": f"/{name}-2", "limits": [f"{name}-2", "longer"]},
        ]
    proxy = start_proxy({"limits": limits, "routes": routes, **store})

    def check(target):
        refusal, before, after = until_refused(proxy, target)
        wait = int(refusal.headers["Retry-After"])
        assert wait >= 1
        sleep_until(before + wait - 1.1)
        early = proxy.get(target).status
        # On a busy machine the early request may have been late.
        assert early == 429 or time.monotonic() > before + wait - 1, target
        if early == 429:
            sleep_until(after + wait)
            assert proxy.get(target).status == 200, target

    in_parallel(check, [route["match"] for route in routes])


def test_what_remains_can_be_spent_at_once(start_proxy, store):
    limits = {name: {"algorithm": name, "rate": "20/2s"} for name in REFUSING_ALGORITHMS}
    routes = [{"match": f"/{name}", "limits": [name]} for name in limits]
    proxy = start_proxy({"limits": limits, "routes": routes, **store})

    def check(name):
        sleep_until(until_refused(proxy, f"/{name}")[2] + 2.5)
        left = remaining(proxy.get(f"/{name}"), name)
        assert left > 0 and proxy.statuses(left, f"/{name}") == [200] * left, name

    in_parallel(check, limits)


def test_limit_is_whole_again_at_reset(start_proxy, store):
    proxy = start_proxy({**always(api={"rate": "10/s", "burst": 8}), **store})
    reset = int(until_refused(proxy)[0].headers["X-RateLimit-Reset"])
    time.sleep(max(0, reset - time.time()))
    admitted = proxy.get()
    assert admitted.status == 200
    time.sleep(max(0, int(admitted.headers["X-RateLimit-Reset"]) - time.time()))
    assert remaining(proxy.get()) == 7


@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_quota_ends_with_the_calendar_period_of_its_time_zone(start_proxy, store, period):
    proxy = start_proxy({**always(api={"quota": f"2/{period}", "timezone": "Asia/Seoul"}), **store})
    avoid_window_edge(3600)
    today = datetime.now(ZoneInfo("Asia/Seoul")).replace(hour=0, minute=0, second=0, microsecond=0)
    start = {"day": today, "week": today - timedelta(today.weekday()), "month": today.replace(day=1)}[period]
    end = {"day": start + timedelta(1), "week": start + timedelta(7),
           "month": (start + timedelta(31)).replace(day=1)}[period]
    assert proxy.statuses(2) == [200, 200]
    refused = proxy.get()
    assert int(refused.headers["Retry-After"]) == about(end.timestamp() - time.time())
    assert int(refused.headers["X-RateLimit-Reset"]) - end.timestamp() in (0, 1)
    assert refused.members("RateLimit-Policy") == {"api": {"q": 2, "w": (end - start).total_seconds()}}


def test_in_flight_is_named_as_concurrency(start_proxy):
    response = start_proxy(always(api={"in_flight": 3})).get()
    assert response.members("RateLimit-Policy") == {"api": {"q": 3, "qu": "concurrent-requests"}}
    assert remaining(response) == 2


@pytest.mark.parametrize("theirs, kept", [(3, ["5", "3", "1900000000"]), (500, None)])
def test_upstream_s_own_fields_leave_one_set_the_stricter(start_proxy, backend, store, theirs, kept):
    names = [f"X-RateLimit-{name}" for name in ("Limit", "Remaining", "Reset")]
    backend.handler = lambda _: Reply(headers=[
        *zip(names, (theirs + 2, theirs, 1900000000)), ("RateLimit", '"theirs";r=3;t=9')])
    response = start_proxy({**always(api={"rate": "100/h"}), **store}).get()
    values = [value for name in names for value in response.headers.all(name)]
    assert values == kept if kept else values[:-1] == ["100", "99"]
    assert {name: state["r"] for name, state in response.members().items()} == {"theirs": 3, "api": 99}


def test_upstream_s_lone_remaining_is_not_doubled(start_proxy, backend, store):
    backend.handler = lambda _: Reply(headers={"x-ratelimit-remaining": 3})
    response = start_proxy({**always(api={"rate": "100/min"}), **store}).get()
    assert response.headers.all("X-RateLimit-Remaining") == ["3"]


def test_upstream_s_own_429_passes(start_proxy, backend):
    backend.handler = lambda _: Reply(429, {"Retry-After": 77}, "theirs")
    response = start_proxy(always(api={"rate": "100/min"})).get()
    assert (response.status, response.headers["Retry-After"], response.text) == (429, "77", "theirs")


def test_hidden_limit_shows_only_its_wait(start_proxy, store):
    proxy = start_proxy({**always(secret={"rate": "1/h", "headers": False}), **store})
    admitted, refused = proxy.get(), proxy.get()
    assert limit_fields(admitted) == limit_fields(refused) == set()
    assert (refused.status, int(refused.headers["Retry-After"])) == (429, about(3600))


def test_request_without_limits_gets_no_fields(gateway):
    assert limit_fields(gateway.get()) == set()


def test_502_shows_what_it_cost(start_proxy):
    response = start_proxy(
        {"upstream": f"http://127.0.0.1:{free_port()}", **always(api={"rate": "5/h"})}
    ).get()
    assert (response.status, remaining(response)) == (502, 4)
