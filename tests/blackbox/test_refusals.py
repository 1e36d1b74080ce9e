"""The shape of a refusal, and what a browser may read of it."""

import pytest

from harness import Reply
from support import always, assert_problem

ONE = always(api={"rate": "1/h"})
ORIGIN = "https://app.example.com"
CORS = {"cors": {"origins": [ORIGIN]}}
PREFLIGHT = {
    "Origin": ORIGIN,
    "Access-Control-Request-Method": "GET",
    "Access-Control-Request-Headers": "x-api-key",
}


def second(proxy, target="/", headers=()):
    proxy.get(target, headers)
    return proxy.get(target, headers)


def listed(response, name):
    return {word.strip().lower() for word in response.headers[name].split(",")}


def test_refusal_has_the_configured_shape_and_a_route_may_have_its_own(start_proxy, store):
    proxy = start_proxy(
        {
            **ONE,
            **store,
            "refusal": {"status": 503, "content_type": "text/plain", "body": "Slow down, 천천히."},
            "routes": [
                {
                    "match": "/page",
                    "refusal": {"status": 403, "content_type": "text/html", "body": "<p>No</p>"},
                }
            ],
        }
    )
    responses = [second(proxy), proxy.get("/page")]
    assert [(response.status, response.headers["Content-Type"], response.text) for response in responses] == [
        (503, "text/plain", "Slow down, 천천히."), (403, "text/html", "<p>No</p>")]
    assert all(
        "Retry-After" in response.headers and "RateLimit" in response.headers for response in responses
    )


def test_problem_body_follows_the_configured_status(start_proxy):
    assert_problem(second(start_proxy({**ONE, "refusal": {"status": 503}})), 503)


def test_jitter_only_adds_to_the_wait(start_proxy, store):
    proxy = start_proxy({**ONE, "refusal": {"jitter": "100s"}, **store})
    proxy.get()
    refusals = [proxy.get() for _ in range(40)]
    waits = [int(response.headers["Retry-After"]) for response in refusals]
    assert 3590 <= min(waits) and max(waits) <= 3700 and len(set(waits)) > 10
    assert waits == [response.json()["retry_after"] for response in refusals]


def test_refusal_echoes_nothing_of_the_request(start_proxy):
    proxy = start_proxy(always(api={"by": "header.X-Key", "rate": "1/h"}))
    refused = second(proxy, "/<marker>", {"X-Key": "marker"})
    assert refused.status == 429 and "marker" not in refused.text + str(refused.headers)


def test_browser_can_read_a_429(start_proxy, backend, store):
    proxy = start_proxy({**always(api={"rate": "2/h"}), **CORS, **store})
    pairs = [(proxy.request("OPTIONS", "/", PREFLIGHT), proxy.get("/", {"Origin": ORIGIN})) for _ in range(3)]
    assert [(preflight.status, get.status) for preflight, get in pairs] == [
        (200, 200),
        (200, 200),
        (204, 429),
    ]
    assert len(backend.requests) == 4
    preflight, refused = pairs[2]
    for response in pairs[2]:
        assert response.headers["Access-Control-Allow-Origin"] == ORIGIN
        assert "origin" in listed(response, "Vary")
        assert "Access-Control-Allow-Credentials" not in response.headers
    assert "get" in listed(preflight, "Access-Control-Allow-Methods")
    assert "x-api-key" in listed(preflight, "Access-Control-Allow-Headers")
    assert "Content-Length" not in preflight.headers
    shown = {name.lower() for name, _ in refused.headers if "ratelimit" in name.lower()} | {"retry-after"}
    assert listed(refused, "Access-Control-Expose-Headers") >= shown


@pytest.mark.parametrize(
    "origin", ["https://other.test", ORIGIN + ".other.test", "http://app.example.com", "null"]
)
def test_other_origin_is_allowed_nothing(start_proxy, origin):
    proxy = start_proxy({**ONE, **CORS})
    for method, headers in (("GET", {"Origin": origin}), ("OPTIONS", {**PREFLIGHT, "Origin": origin})):
        proxy.request(method, "/", headers)
        refused = proxy.request(method, "/", headers)
        assert refused.status == 429 and "Access-Control-Allow-Origin" not in refused.headers


def test_credentials_are_allowed_when_configured(start_proxy):
    proxy = start_proxy({**ONE, "cors": {"origins": [ORIGIN], "credentials": True}})
    assert second(proxy, "/", {"Origin": ORIGIN}).headers["Access-Control-Allow-Credentials"] == "true"


def test_any_origin(start_proxy):
    refused = second(start_proxy({**ONE, "cors": {"origins": ["*"]}}), "/", {"Origin": ORIGIN})
    assert refused.headers["Access-Control-Allow-Origin"] in ("*", ORIGIN)


def test_cors_covers_our_errors_and_leaves_the_upstream_s_answers_alone(start_proxy, backend):
    backend.handler = lambda _: Reply(headers={"Access-Control-Allow-Origin": "https://theirs.test"})
    proxy = start_proxy(CORS)
    assert proxy.get("/", {"Origin": ORIGIN}).headers["Access-Control-Allow-Origin"] == "https://theirs.test"
    backend.close()
    failed = proxy.get("/", {"Origin": ORIGIN})
    assert (failed.status, failed.headers["Access-Control-Allow-Origin"]) == (502, ORIGIN)


def test_without_cors_a_preflight_counts_like_any_request(start_proxy):
    proxy = start_proxy(ONE)
    assert [proxy.request("OPTIONS", "/", PREFLIGHT).status, proxy.get().status] == [200, 429]


def test_a_limit_that_refuses_two_readings_of_a_path_is_named_once(start_proxy):
    routes = [{"match": path, "limits": ["api"]} for path in ("/static/*", "/login")]
    proxy = start_proxy({"limits": {"api": {"by": "route", "rate": "1/h"}}, "routes": routes})
    assert proxy.get("/static/../login").status == 200
    assert proxy.get("/static/../login").json()["violated-policies"] == ["api"]
