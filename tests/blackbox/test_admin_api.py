"""The admin API. Every answer that a test gets is also checked against the OpenAPI file."""

import contextlib
import functools
import hashlib
import re
import time

import jsonschema
import pytest
import yaml

from harness import Wire, fetch, free_port, wait_until
from harness.proxy import ROOT
from operator_tools import one_limit, reload

SPEC_TEXT = (ROOT / "src/admin/openapi.yaml").read_text()
SPEC = yaml.safe_load(SPEC_TEXT)
OPERATIONS = [(method.upper(), path) for path, item in SPEC["paths"].items() for method in item
              if method != "parameters"]

PLANS = {
    "identity": {"api_key": {"header": "X-API-Key", "unlisted": "by_ip"}},
    "plans": ["free", "pro", "internal"],
    "consumers": {"acme": {"plan": "free", "api_keys": ["key-of-acme"]},
                  "office": {"plan": "internal", "ips": ["192.0.2.0/24"]}},
    **one_limit("steady", by="consumer", rate="2/day",
                plans={"pro": {"rate": "5/day"}, "internal": "unlimited"}),
}
ACME = {"X-API-Key": "key-of-acme"}
ACME_USAGE = "/api/usage?limit=steady&key=acme"


def as_json_schema(node):
    """Resolves references, and spells `nullable` as JSON Schema does."""
    if isinstance(node, list):
        return [as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return as_json_schema(functools.reduce(dict.get, node["$ref"].split("/")[1:], SPEC))
    node = {key: as_json_schema(value) for key, value in node.items()}
    return {**node, "type": [node["type"], "null"]} if node.get("nullable") else node


def documented(method, target, response):
    path = re.sub(r"^(/api/\w+)/.+", r"\1/{name}", target.partition("?")[0])
    promise = as_json_schema(SPEC["paths"][path][method.lower()]["responses"][str(response.status)])
    if "content" in promise:
        media_type = response.headers["Content-Type"].partition(";")[0]
        body = response.json() if "json" in media_type else response.text
        jsonschema.validate(body, promise["content"][media_type]["schema"])
    else:
        assert response.body == b""
    return response


def call(proxy, method, target, body=None):
    return documented(method, target, proxy.admin(method, target, body))


def capacity(proxy, key="key-of-acme"):
    return int(proxy.get(headers={"X-API-Key": key}).headers["X-RateLimit-Limit"])


@pytest.fixture
def start_instance(start_proxy, redis_server):
    def start(config=PLANS, **store):
        store = {"redis": redis_server.url, "timeout": "10s", **store}
        return start_proxy({**config, "store": store}, admin=True)
    return start


def test_the_openapi_file_lists_exactly_the_methods_that_are_served(start_proxy):
    proxy = start_proxy(PLANS, admin=True)
    assert fetch(proxy.admin_port, "GET", "/openapi.yaml").text == SPEC_TEXT
    for path in SPEC["paths"]:
        target = path.replace("{name}", "acme")
        for method in ("GET", "PUT", "POST", "PATCH", "DELETE"):
            if (method, path) in OPERATIONS:
                call(proxy, method, target)
            else:
                response = proxy.admin(method, target)
                assert response.status == 405
                assert {(allowed, path) for allowed in response.headers["Allow"].split(", ")} == {
                    operation for operation in OPERATIONS if operation[1] == path}
    assert proxy.admin("GET", "/api/other").status == 404


def test_every_call_under_api_needs_the_token(start_proxy):
    proxy = start_proxy(PLANS, admin=True)
    token = proxy.ADMIN_TOKEN
    wrong = [token, "Bearer", f"Basic {token}", f"Bearer {token}x", f"Bearer {token[:-1]}",
             f"Bearer {token.upper()}"]
    for method, path in OPERATIONS:
        for fields in [{}, *({"Authorization": value} for value in wrong)]:
            response = fetch(proxy.admin_port, method, path.replace("{name}", "a"), fields)
            assert documented(method, path, response).status == (401 if path.startswith("/api") else 200)
    untidy = {"Authorization": f"bearer  {token}"}
    assert fetch(proxy.admin_port, "GET", "/api/overview", untidy).status == 200


def test_the_api_is_off_without_a_token(start_proxy):
    port = free_port()
    start_proxy({**PLANS, "admin": {"listen": f"127.0.0.1:{port}"}})
    response = fetch(port, "GET", ACME_USAGE, {"Authorization": "Bearer "})
    assert response.status == 404 and "admin.token" in response.json()["detail"]
    assert fetch(port, "GET", "/metrics").status == 200


def test_usage_spends_nothing_and_a_reset_gives_everything_back(start_proxy, store):
    proxy = start_proxy({**PLANS, **store}, admin=True)
    fresh = {"limit": 2, "remaining": 2, "reset": 0, "scope": "fleet" if store else "instance"}
    assert call(proxy, "GET", ACME_USAGE).json() == fresh
    assert proxy.get(headers=ACME).status == 200
    for _ in range(3):
        usage = call(proxy, "GET", ACME_USAGE).json()
        assert usage["remaining"] == 1 and 43_100 < usage["reset"] <= 43_200
    assert proxy.statuses(2, headers=ACME) == [200, 429]
    assert call(proxy, "DELETE", ACME_USAGE).status == 204
    assert call(proxy, "GET", ACME_USAGE).json() == fresh
    assert proxy.statuses(3, headers=ACME) == [200, 200, 429]
    proxy.wait_for_log("reset steady")


def test_a_client_is_named_by_fallback_plan_or_digest(start_proxy):
    proxy = start_proxy(PLANS, admin=True)
    assert proxy.statuses(3) == proxy.statuses(3, headers=ACME) == [200, 200, 429]

    def usage(query):
        answer = call(proxy, "GET", f"/api/usage?limit=steady&{query}").json()
        return answer["limit"], answer["remaining"]

    assert usage("key=127.0.0.1&as=ip") == (2, 0)
    assert usage("key=127.0.0.2&as=ip") == (2, 2)
    assert usage("key=127.0.0.1&as=ip&plan=pro") == (5, 3)
    assert usage("key=office") == (None, None)
    clients = call(proxy, "GET", "/api/overview").json()["refused_clients"]
    digests = {client["consumer"]: client["digest"] for client in clients}
    assert usage(f"digest={digests['']}&plan=pro") == (5, 3)
    assert usage(f"digest={digests['acme']}&consumer=acme") == (2, 0)
    assert call(proxy, "DELETE", f"/api/usage?limit=steady&digest={digests['acme']}").status == 204
    assert (proxy.get(headers=ACME).status, proxy.get().status) == (200, 429)


def test_a_reset_lifts_a_ban_on_another_instance_within_a_second(start_instance):
    config = one_limit("guess", by=["header.X-Name", "ip"], rate="1/day", ban="48h")
    first, second = start_instance(config), start_instance(config)
    target = "/api/usage?limit=guess&key=a%26b+c&key=127.0.0.1"
    assert second.statuses(3, headers={"X-Name": "a&b c"}) == [200, 429, 429]
    usage = call(first, "GET", target).json()
    assert usage["banned"] and usage["retry_after"] > 86_400
    assert call(first, "DELETE", target).status == 204
    time.sleep(1)
    assert second.get(headers={"X-Name": "a&b c"}).status == 200
    assert "a&b" not in first.log


@pytest.mark.parametrize("query, status, named", [
    ("", 400, "limit"),
    ("limit=nope&key=acme", 404, "steady"),
    ("limit=steady", 400, "key"),
    ("limit=steady&key=a&key=b", 400, "key"),
    ("limit=steady&limit=steady&key=acme", 400, "limit"),
    ("limit=steady&kye=acme", 400, "unknown"),
    ("limit=steady&key=acme&as=robot", 400, "as"),
    ("limit=steady&key=acme&plan=gold", 400, "plan"),
    ("limit=steady&key=%zz", 400, "percent"),
    ("limit=steady&digest=short", 400, "digest"),
])
def test_a_bad_query_names_its_fault(start_proxy, query, status, named):
    response = call(start_proxy(PLANS, admin=True), "GET", f"/api/usage?{query}")
    assert response.status == status
    assert named in response.json()["detail"]


def test_a_consumer_reaches_every_instance_and_outlives_reloads_and_restarts(start_instance, redis_server):
    first, second = start_instance(), start_instance()
    assert first.statuses(3, headers=ACME) == [200, 200, 429]
    consumer = {"plan": "pro", "api_keys": ["new-key-of-acme"]}
    stored = call(first, "PUT", "/api/consumers/acme", consumer).json()
    digest = hashlib.sha256(b"new-key-of-acme").hexdigest()
    assert stored == {"plan": "pro", "api_keys": [f"sha256:{digest}"]}
    assert first.statuses(4, headers={"X-API-Key": "new-key-of-acme"}) == [200, 200, 200, 429]
    wait_until(lambda: capacity(second, "new-key-of-acme") == 5)
    assert capacity(second, "key-of-acme") == 2
    assert call(second, "GET", "/api/consumers/acme").json() == stored

    reload(second, None)
    assert capacity(second, "new-key-of-acme") == capacity(start_instance(), "new-key-of-acme") == 5
    redis_server.client.config_set("rdbcompression", "no")
    redis_server.client.save()
    assert b"key-of-acme" not in (redis_server.directory / "dump.rdb").read_bytes()
    assert "consumer acme" in first.log and "key-of-acme" not in first.log

    assert call(second, "DELETE", "/api/consumers/acme").status == 204
    assert call(second, "GET", "/api/consumers/acme").json()["plan"] == "free"
    wait_until(lambda: capacity(first, "new-key-of-acme") == 2)
    assert call(first, "DELETE", "/api/consumers/acme").status == 404
    assert call(first, "GET", "/api/consumers/nobody").status == 404


def test_a_plans_numbers_override_the_files_until_deleted(start_instance):
    first, second = start_instance(), start_instance()
    plan = {"limits": {"steady": {"rate": "200/min"}}}
    assert call(first, "PUT", "/api/plans/free", plan).status == 200
    assert capacity(first) == 200
    wait_until(lambda: capacity(second) == 200)
    assert call(second, "GET", "/api/plans/free").json() == plan
    assert call(second, "DELETE", "/api/plans/free").status == 204
    wait_until(lambda: capacity(first) == 2)


def test_a_body_full_of_faults_gets_a_short_answer(start_instance):
    response = call(start_instance(), "PUT", "/api/consumers/acme", {f"f{n}": 1 for n in range(5000)})
    assert response.status == 400
    assert "f0" in response.text and "and more" in response.text and len(response.text) < 16_000


def test_a_bad_body_names_its_field_and_changes_nothing(start_instance, redis_server):
    proxy = start_instance()
    before = call(proxy, "GET", "/api/consumers/acme").json()
    for target, body, named in [
        ("consumers/acme", {"plan": "gold"}, "plan"),
        ("consumers/acme", {"plna": "pro"}, "plna"),
        ("consumers/acme", {"ips": ["300.1.1.1"]}, "ips"),
        ("consumers/acme", {"limits": {"steady": {"rate": "fast"}}}, "rate"),
        ("consumers/acme", '{"plan": "pro", "plan": "free"}', "plan"),
        ("consumers/acme", '{"plan": ', "JSON"),
        ("consumers/acme", "[" * 100_000, "JSON"),
        ("consumers/acme", b"", "JSON"),
        ("consumers/thief", {"api_keys": ["key-of-acme"]}, "api_keys"),
        ("consumers/a%0Ab", {"plan": "pro"}, "name"),
        ("plans/pro", {"limits": {"nope": {"rate": "1/s"}}}, "nope"),
    ]:
        response = call(proxy, "PUT", f"/api/{target}", body)
        assert response.status == 400, (target, body)
        assert named in response.json()["detail"] and "key-of-acme" not in response.text
    assert call(proxy, "PUT", "/api/consumers/acme", b" " * (2**20 + 1)).status == 413
    assert call(proxy, "GET", "/api/consumers/acme").json() == before
    assert [key for key in redis_server.client.keys() if b"overrides" in key] == []


def test_an_entry_is_stored_only_if_put_would_take_it_back(start_instance):
    first, second = start_instance(), start_instance()
    stored = first.admin("PUT", "/api/consumers/big", {"api_keys": [f"k{n}" for n in range(14_100)]}).body
    assert 0.99 * 2**20 < len(stored) <= 2**20
    assert second.admin("PUT", "/api/consumers/big", stored.ljust(2**20)).body == stored
    for count in (14_200, 90_000):
        response = call(first, "PUT", "/api/consumers/big", {"api_keys": [f"k{n}" for n in range(count)]})
        assert response.status == 413 and "api_keys" in response.json()["detail"]
    assert first.admin("GET", "/api/consumers/big").body == stored


def test_idle_connections_do_not_shut_out_the_health_check(start_proxy):
    proxy = start_proxy(PLANS, admin=True)
    with contextlib.ExitStack() as stack:
        scraper, *idle = (stack.enter_context(Wire.connect(proxy.admin_port)) for _ in range(200))
        for _ in range(6):
            assert fetch(proxy.admin_port, "GET", "/healthz").status == 200
            assert scraper.request("GET", "/metrics").status == 200
            idle += [stack.enter_context(Wire.connect(proxy.admin_port)) for _ in range(100)]
        assert fetch(proxy.admin_port, "GET", "/healthz").status == 200
        assert idle[-250].request("GET", "/healthz").status == 200
        assert idle[-257].is_closed()


def test_two_instances_cannot_give_one_key_to_two_consumers(start_instance):
    first, second = start_instance(), start_instance()
    assert call(first, "PUT", "/api/consumers/a", {"api_keys": ["contested"]}).status == 200
    assert call(second, "PUT", "/api/consumers/b", {"api_keys": ["contested"]}).status == 400


def test_an_entry_that_no_longer_suits_the_file_waits_until_it_does(start_instance):
    proxy = start_instance({**PLANS, "plans": [*PLANS["plans"], "trial"]})
    text = proxy.config_path.read_text()
    assert call(proxy, "PUT", "/api/consumers/new", {"plan": "trial", "api_keys": ["k"]}).status == 200
    reload(proxy, text.replace("- trial\n", ""))
    assert call(proxy, "GET", "/api/consumers/new").status == 404
    proxy.wait_for_log("left out")
    reload(proxy, text)
    assert call(proxy, "GET", "/api/consumers/new").status == 200


def test_without_redis_consumers_and_plans_cannot_be_changed(start_proxy):
    proxy = start_proxy(PLANS, admin=True)
    for method, target in [("PUT", "consumers/a"), ("DELETE", "consumers/acme"), ("PUT", "plans/pro")]:
        response = call(proxy, method, f"/api/{target}", {})
        assert response.status == 409 and "Redis" in response.json()["detail"]


@pytest.mark.parametrize("on_failure, readiness", [("local", 200), ("deny", 503)])
def test_during_an_outage_entries_stay_and_changes_fail(start_instance, redis_server, on_failure, readiness):
    proxy = start_instance(on_failure=on_failure)
    assert call(proxy, "PUT", "/api/consumers/acme", {"plan": "pro"}).status == 200
    redis_server.client.save()
    redis_server.stop()
    wait_until(lambda: not call(proxy, "GET", "/api/overview").json()["store"]["up"])
    assert call(proxy, "GET", "/readyz").status == readiness
    for method, target in [("PUT", "/api/consumers/acme"), ("GET", ACME_USAGE), ("DELETE", ACME_USAGE)]:
        assert call(proxy, method, target, {}).status == 503
    assert call(proxy, "GET", "/api/consumers/acme").json()["plan"] == "pro"
    redis_server.start()
    wait_until(lambda: call(proxy, "GET", "/api/overview").json()["store"]["up"])
    assert call(proxy, "GET", "/readyz").status == 200


def test_an_emptied_redis_leaves_every_instance_with_the_file(start_instance, redis_server):
    proxy = start_instance()
    assert call(proxy, "PUT", "/api/consumers/new", {"plan": "pro"}).status == 200
    redis_server.client.flushall()
    wait_until(lambda: call(proxy, "GET", "/api/consumers/new").status == 404)
