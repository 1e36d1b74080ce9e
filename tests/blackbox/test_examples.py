"""Each file in config/ does what its comments say. Only its addresses are changed."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
import yaml
from harness import Backend, Reply, run_penstock
from harness.proxy import ROOT
from support import avoid_window_edge

SECRETS = {"ADMIN_TOKEN": "the-admin-token", "JWT_SECRET": "the-secret-that-signs-the-tokens!"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def example(name):
    return yaml.safe_load((ROOT / "config" / name).read_text())


@pytest.fixture(autouse=True)
def within_one_quota_period():
    avoid_window_edge(3600, needed=20)


@pytest.fixture
def start(start_proxy, backend):
    def start_example(name, **options):
        text = (ROOT / "config" / name).read_text()
        return start_proxy(text.replace("http://127.0.0.1:3000", backend.url), **options)
    return start_example


def remaining(response):
    return {name: member["r"] for name, member in response.members().items()}


def allowances(response):
    return {name: member["q"] for name, member in response.members("RateLimit-Policy").items()}


def admitted(proxy, most, *request, **options):
    """How many requests pass in a row, in which time a bucket may refill a little."""
    for count in range(most):
        if proxy.get(*request, **options).status == 429:
            return count
    return most


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_it_passes_check(path):
    result = run_penstock("check", "-c", path, env=SECRETS)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("page", ["configuration.md", "policies.md"])
def test_the_manuals_examples_pass_check(page, tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "f.yaml").write_text(block)
        result = run_penstock("check", "-c", tmp_path / "f.yaml", "--upstream", "http://backend", env=SECRETS)
        assert result.returncode == 0, block + result.stderr


def test_minimal(start):
    proxy = start("minimal.yaml")
    assert 100 <= admitted(proxy, 200) < 200
    assert remaining(proxy.get(source="127.0.0.2")) == {"per-ip": 99}


def test_saas(start, backend):
    proxy = start("saas.yaml")
    free = {"X-API-Key": "example-free-key"}
    assert allowances(proxy.get("/", free)) == {"steady": 60, "monthly": 10_000}
    pro = proxy.get("/", {"X-API-Key": "example-pro-key"})
    assert allowances(pro) == {"steady": 1200, "monthly": 5_000_000}
    report = proxy.post("/v1/reports", {"Authorization": "Bearer example-pro-key-2"})
    assert remaining(report)["monthly"] == 5_000_000 - 26
    assert 10 <= admitted(proxy, 15, "/", {"X-API-Key": "invented"}) < 15
    assert "RateLimit" not in proxy.get("/health").headers

    backend.requests.clear()
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        stack.callback(backend.release)
        pool.submit(proxy.post, "/v1/reports", {**free, "X-Hold": "1"})
        backend.wait_for_requests(1)
        assert proxy.post("/v1/reports", free).json()["violated-policies"] == ["reports"]


def test_login(start):
    proxy = start("login.yaml")

    def login(status, source="127.0.0.1", user="ann"):
        return proxy.post("/login", {"X-Status": status}, {"username": user}, source=source)

    assert [login(200).status for _ in range(7)] == [200] * 7
    assert [login(401).status for _ in range(6)] == [401] * 5 + [429]
    banned = login(200)
    wait = int(banned.headers["Retry-After"])
    assert wait > 15 * 60
    assert banned.json() == {"error": f"Too many attempts. Try again in {wait} seconds."}
    assert set(remaining(login(200, "127.0.0.2"))) == {"per-address", "guesses"}
    assert [login(401, "127.0.0.3", f"user{number}").status for number in range(21)] == [401] * 20 + [429]
    assert [login(401, f"127.0.1.{number}", "bob").status for number in range(1, 62)] == [401] * 60 + [429]
    assert [proxy.post("/password-reset", FORM, "email=a@example.com").status for _ in range(4)] == [
        200, 200, 200, 429]


def test_model_api(start, backend):
    def stream(_):
        events = ['{"usage": null}', '{"usage": {"total_tokens": 150000}}', "[DONE]"]
        return Reply(200, {"Content-Type": "text/event-stream"}, (f"data: {event}\n\n" for event in events))

    backend.handler = stream
    proxy = start("model-api.yaml")

    def chat(key, model="small"):
        return proxy.post("/v1/chat/completions", {"Authorization": f"Bearer {key}"}, {"model": model})

    assert chat("invented").status == 401
    assert remaining(chat("example-research-key", "Large"))["large-model"] == 99
    assert chat("example-research-key").status == 200, "a quarter of the budget was left"
    assert chat("example-research-key").json()["violated-policies"] == ["tokens"]
    assert allowances(chat("example-website-key", "large")) == {
        "requests": 3000, "parallel": 48, "tokens": 50_000_000}


def test_wordpress(start):
    proxy = start("wordpress.yaml")
    assert proxy.statuses(10, "/xmlrpc.php", method="POST") == [200] * 10
    for target in ["//xmlrpc.php", "/xmlrpc.php/x", "/wp-content/../xmlrpc.php"]:
        refusal = proxy.post(target)
        assert (refusal.status, refusal.headers["Content-Type"]) == (429, "text/html; charset=utf-8")
    assert proxy.statuses(6, "/wp-login.php", {"X-Status": 302}, "POST") == [302] * 6
    assert proxy.statuses(6, "/wp-login.php", method="POST") == [200] * 5 + [429]
    assert 20 <= admitted(proxy, 30, "/?s=word", source="127.0.0.2") < 30
    assert 60 <= admitted(proxy, 120, source="127.0.0.3") < 120
    assert proxy.statuses(5, "/wp-content/themes/a/style.min.css", source="127.0.0.3") == [200] * 5


def test_shared_redis(redis_server, start_proxy, backend):
    config = example("redis.yaml")
    config["upstream"] = backend.url
    config["store"]["timeout"] = "10s"
    one, other = (start_proxy(config, env={"REDIS_URL": redis_server.url}) for _ in range(2))
    assert [remaining(proxy.post("/sms"))["sms"] for proxy in (one, other, one)] == [499, 498, 497]
    redis_server.kill()
    assert [one.post("/sms").status, one.get().status] == [503, 200]


def test_full(start_proxy, backend, redis_server, own):
    search = own(Backend())
    config = example("full.yaml")
    del config["listen"], config["admin"]
    config["upstreams"]["api"] = backend.url
    config["upstreams"]["search"]["servers"] = [search.url]
    config["trusted_proxies"] = ["127.0.0.1"]
    config["store"]["timeout"] = "10s"
    proxy = start_proxy(config, admin=True, env={**SECRETS, "REDIS_URL": redis_server.url})
    token = jwt.encode({"sub": "private-user", "plan": "pro"}, SECRETS["JWT_SECRET"])
    user = {"Authorization": f"Bearer {token}"}

    assert allowances(proxy.get()) == {"steady": 60, "monthly": 10_000}
    assert allowances(proxy.get("/", user)) == {"steady": 100, "monthly": 1_000_000}
    assert allowances(proxy.get("/", {"X-API-Key": "k-2"})) == {"steady": 1000, "monthly": 1_000_000}
    assert "RateLimit" not in proxy.get("/", {"X-Forwarded-For": "192.0.2.9"}).headers
    assert "RateLimit" not in proxy.get("/health").headers

    export = remaining(proxy.post("/projects/a/export", {"X-API-Key": "k-1"}))
    assert (export["monthly"], export["writes"], export["exports"]) == (999_995, 75, 1)
    backend.handler = lambda _: Reply(body={"usage": {"total_tokens": 40}})
    chats = [remaining(proxy.post("/chat", {"X-API-Key": "k-3"}, {"model": "xl"})) for _ in range(2)]
    assert [chat["monthly"] for chat in chats] == [999_985, 999_975]
    assert chats[1]["tokens"] in (1_998_960, 1_999_920), "less its reserve, or already its figure"

    assert proxy.statuses(8, "/search/a", {"X-API-Key": "k-1"}) == [200] * 8
    assert len(search.requests) == 8

    backend.handler = lambda _: Reply(401)
    origin = {"Origin": "https://app.example.com"}
    guesses = [proxy.post("/login", origin, {"username": "private-name"}) for _ in range(6)]
    assert [guess.status for guess in guesses] == [401] * 5 + [429]
    assert guesses[-1].headers["Access-Control-Allow-Origin"] == origin["Origin"]

    proxy.wait_for_log("login-guess")
    stored = [key + (redis_server.client.dump(key) or b"") for key in redis_server.client.keys()]
    seen = repr(stored) + proxy.log + proxy.admin("GET", "/metrics").text
    seen += repr(guesses[-1]) + guesses[-1].text
    for secret in [token, "private-name", '"k-1', '"k-2', *SECRETS.values()]:
        assert secret not in seen
