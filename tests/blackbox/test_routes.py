"""Routes, and the spellings that must not get around them."""

import gzip

import pytest
from harness import Backend

ONE = {"rate": "1/h"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def test_no_spelling_of_a_path_escapes_its_limit(start_proxy, backend):
    proxy = start_proxy({"limits": {"login": ONE}, "routes": [
        {"match": "/static/*"}, {"match": "/api/login", "limits": ["login"]}]})
    assert proxy.get("/api/login").status == 200
    for target in ["/api//login", "/api/./login", "/api/%6Cogin", "/api/login?x=1", "/API/LOGIN/",
                   "/api/login.json", "/api/login;x", "/api%2Flogin", "/static/../api/login",
                   "/static/%2e%2e/api/login", "/index.php/api/login", "http://example.com/api/login"]:
        assert proxy.get(target).status == 429, target
    for target in ["/static/..%2Fapi/login", "/static/..;/api/login", "/api/login%00", "/api/login#x"]:
        assert proxy.get(target).status == 400, target
    assert len(backend.requests) == 1


def test_a_skip_is_for_the_plain_spelling_and_the_path_goes_on_unchanged(start_proxy, backend):
    proxy = start_proxy({"limits": {"all": ONE}, "always": ["all"],
                         "routes": [{"match": "GET /health", "skip": ["all"]}]})
    assert proxy.statuses(2) == [200, 429]
    assert proxy.request("HEAD", "/health").status == 200
    assert proxy.get("//He%61lth/?a=%7e").status == 200
    assert backend.last.target == "//He%61lth/?a=%7e"
    for target in ["/health.json", "/health;x", "/x/../health", "/health/x"]:
        assert proxy.get(target).status == 429, target
    assert proxy.post("/health").status == 429


def test_hosts_and_overridden_methods(start_proxy):
    proxy = start_proxy({"limits": {"few": ONE},
                         "routes": [{"match": "DELETE api.example.com/*", "limits": ["few"]}]})
    assert proxy.request("DELETE", "/a", {"Host": "api.example.com"}).status == 200
    assert proxy.request("DELETE", "/a", {"Host": "API.example.com.:8080"}).status == 429
    assert proxy.request("DELETE", "/a", {"Host": "www.example.com"}).status == 200
    assert proxy.post("/a", {"Host": "api.example.com"}).status == 200
    assert proxy.post("/a", {"Host": "api.example.com", "X-HTTP-Method-Override": "DELETE"}).status == 429
    assert proxy.post("/a?_method=delete", {"Host": "api.example.com"}).status == 429


def test_continue_adds_limits_and_cost_reaches_them_all(start_proxy):
    proxy = start_proxy({
        "limits": {name: {"rate": "100/day"} for name in ["all", "writes", "export", "rest"]},
        "always": ["all"],
        "routes": [{"match": "POST /*", "limits": ["writes"], "continue": True},
                   {"match": "/export", "limits": ["export"], "cost": 5},
                   {"match": "/*", "limits": ["rest"], "cost": {"all": 10}}]})

    def remaining(response):
        return {name: member["r"] for name, member in response.members().items()}

    assert remaining(proxy.post("/export")) == {"all": 95, "writes": 95, "export": 95}
    assert remaining(proxy.get("/other")) == {"all": 85, "rest": 99}


def test_each_route_and_captured_segment_has_its_counter(start_proxy):
    proxy = start_proxy({"limits": {"each": {"by": ["route", "path.id"], **ONE}}, "routes": [
        {"match": "/users/{id}", "limits": ["each"]}, {"match": "/teams/{id}", "limits": ["each"]}]})
    targets = ["/users/1", "/users/2", "/teams/1", "/users/1.json", "/users/%32"]
    assert [proxy.get(target).status for target in targets] == [200, 200, 200, 429, 429]


def test_a_route_chooses_the_upstream_and_the_rest_is_not_found(start_proxy, own):
    search = own(Backend())
    proxy = start_proxy({"upstream": None, "routes": [{"match": "/search/*", "upstream": search.url}]})
    assert [proxy.get(target).status for target in ["/search", "/other"]] == [200, 404]
    assert [request.target for request in search.requests] == ["/search"]


def test_a_body_field_counts_in_json_and_forms_and_the_body_goes_on_whole(start_proxy, backend):
    proxy = start_proxy({"limits": {"account": {"by": "body.username", "rate": "2/h"}},
                         "routes": [{"match": "POST /login", "limits": ["account"]}]})
    assert proxy.post("/login", body={"username": "Alice"}).status == 200
    assert proxy.post("/login", FORM, "password=a&username=+alice", source="127.0.0.2").status == 200
    assert backend.last.body == b"password=a&username=+alice"
    assert proxy.post("/login", body={"UserName": "ALICE\n"}, source="127.0.0.3").status == 429
    assert proxy.post("/login", body={"username": "bob"}).status == 200


@pytest.mark.parametrize("headers, body, status", [
    (FORM, "username=a&username=b", 400),
    ({"Content-Type": "application/json"}, '{"username": ' + "[" * 900, 400),
    ({"Content-Type": "multipart/form-data; boundary=x"}, "--x--\r\n", 415),
    ({**FORM, "Content-Encoding": "gzip"}, gzip.compress(b"username=a"), 415),
    (FORM, "a" * 1025, 413),
], ids=["twice", "deep", "multipart", "gzip", "large"])
def test_an_unreadable_body_is_rejected_only_where_it_is_needed(start_proxy, backend, headers, body, status):
    proxy = start_proxy({"max_body": "1KiB", "limits": {"account": {"by": "body.username", **ONE}},
                         "routes": [{"match": "POST /login", "limits": ["account"]}]})
    assert proxy.post("/login", headers, body).status == status
    assert not backend.requests
    assert proxy.post("/upload", headers, body).status == 200
