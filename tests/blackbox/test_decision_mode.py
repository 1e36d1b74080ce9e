"""Decision mode, alone and behind nginx with the manual's recipe."""

import pytest

from harness import Nginx, Proxy, fetch, run_penstock
from operator_tools import code_blocks, one_limit

LOGIN = {
    "limits": {"login": {"rate": "1/min"}},
    "routes": [{"match": "POST api.test/login", "limits": ["login"]}],
}


@pytest.fixture
def start_decider(own):
    return lambda config: own(Proxy(config, defaults={"mode": "decide", "trusted_proxies": ["127.0.0.1"]}))


@pytest.fixture
def start_nginx(own, backend):
    def start(decider):
        [recipe] = code_blocks("decision-mode.md", "nginx")
        recipe = recipe.replace("127.0.0.1:8080", decider.address).replace("127.0.0.1:3000", backend.address)
        return own(Nginx(recipe.replace("listen 80;", "listen 127.0.0.1:@PORT@;")))
    return start


def question(method="POST", uri="/login?x=1", host="api.test", client="192.0.2.7"):
    return {"X-Forwarded-Method": method, "X-Forwarded-Uri": uri, "X-Forwarded-Host": host,
            "X-Forwarded-For": client, "Host": "penstock"}


def test_a_trusted_peer_names_the_original_request(start_decider):
    decider = start_decider(LOGIN)
    allowed, refused = decider.get("/", question()), decider.get("/", question())
    assert (allowed.status, allowed.body, allowed.members()["login"]["r"]) == (200, b"", 0)
    assert refused.status == 429 and "Retry-After" in refused.headers
    for other in (question(method="GET"), question(uri="/"), question(host="b.test"),
                  question(client="192.0.2.8")):
        assert decider.get("/", other).status == 200


def test_anybody_else_is_judged_by_their_own_request(start_decider):
    decider = start_decider(LOGIN)
    assert decider.statuses(2, "/", question(), source="127.0.0.2") == [200, 200]
    assert decider.get("/", question()).status == 200
    disguises = [{**question("GET", "/", client=f"192.0.2.{n}"), "Host": "api.test"} for n in (1, 2)]
    assert [decider.post("/login", fields, source="127.0.0.2").status for fields in disguises] == [200, 429]


@pytest.mark.parametrize("limit", [
    "{rate: 1/s, count: [401]}", "{rate: 9/s, charge: {header: X-Cost, reserve: 1}}", "{in_flight: 1}",
    "{rate: 1/s, by: body.name}",
])
def test_check_refuses_what_needs_the_body_or_the_response(tmp_path, limit):
    path = tmp_path / "penstock.yaml"
    path.write_text(f"mode: decide\ntrusted_proxies: [127.0.0.1]\nlimits:\n  a: {limit}\nalways: [a]\n")
    result = run_penstock("check", "-c", path)
    assert result.returncode == 2
    assert f"{path}:4:" in result.stderr and "decide" in result.stderr


def test_nginx_with_the_manuals_recipe_answers_200_and_then_429(start_decider, start_nginx, backend):
    settings, refusal = code_blocks("decision-mode.md", "yaml")[:2]
    settings = settings.replace("listen: 127.0.0.1:8080\n", "").replace("100/min", "1/min")
    nginx = start_nginx(start_decider(settings + refusal))

    first = fetch(nginx.port, "POST", "/orders", body=b"an order")
    assert (first.status, first.members()["per-ip"]["r"]) == (200, 0)
    assert "Retry-After" not in first.headers
    assert backend.last.body == b"an order"

    second = fetch(nginx.port, "GET", "/orders.html", {"X-Forwarded-For": "192.0.2.7"})
    assert (second.status, second.json()["status"]) == (429, 429)
    assert 1 <= int(second.headers["Retry-After"]) <= 60
    assert second.headers["Content-Type"] == "application/problem+json"
    assert len(backend.requests) == 1
    assert fetch(nginx.port, source="127.0.0.2").status == 200


def test_nginx_asks_about_the_real_method_host_and_path(start_decider, start_nginx):
    nginx = start_nginx(start_decider({**LOGIN, "refusal": {"status": 403}}))
    assert [fetch(nginx.port, "POST", "/login?a=1", body=b"").status for _ in range(2)] == [200, 429]
    assert fetch(nginx.port, "GET", "/login").status == 200


def test_nginx_passes_the_apis_own_errors_and_answers_503_without_penstock(start_decider, start_nginx):
    decider = start_decider({**one_limit(rate="100/min"), "refusal": {"status": 403}})
    nginx = start_nginx(decider)
    assert [fetch(nginx.port, headers={"X-Status": status}).status for status in (403, 500)] == [403, 500]
    decider.stop()
    assert fetch(nginx.port).status == 503
