"""check, explain and limits, and the flags that stand in for a file."""

import json
import os
import re
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import Reply, run_penstock
from harness.proxy import ROOT

FULL = ROOT / "config/full.yaml"
SECRETS = {"ADMIN_TOKEN": "admin", "JWT_SECRET": "secret"}


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "f.yaml").write_text(text)
        return tmp_path / "f.yaml"
    return write


def explain(*arguments):
    result = run_penstock("explain", "-c", FULL, *arguments, env=SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    return [re.sub(r"  +", " | ", line.strip()) for line in result.stdout.splitlines()]


def table(path):
    result = run_penstock("limits", "-c", path, env=SECRETS)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    rows = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
    assert {len(row) for row in rows} == {len(rows[0])}
    return rows


@pytest.mark.parametrize("command", ["check", "run", "limits"])
def test_every_fault_is_reported_with_its_place(written, command):
    path = written("upstream: http://backend\nlimits:\n  per-ip: {rate: 100, brust: 5}\nalways: [per_ip]\n")
    result = run_penstock(command, "-c", path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.replace(str(path), "f").splitlines() == [
        'f:3:3: nothing uses the limit "per-ip"; list it under always or in a route\'s limits, or remove it',
        'f:3:18: "100" is not N/PERIOD; write a rate such as 10/s, 100/min or 5/15min',
        'f:3:23: unknown key "brust"; did you mean "burst"?',
        'f:4:10: no limit is named "per_ip"; did you mean "per-ip"?']


def test_a_missing_file_and_a_bad_flag_are_named(tmp_path):
    missing = run_penstock("check", "-c", tmp_path / "none.yaml")
    assert missing.returncode == 2 and "none.yaml" in missing.stderr and "No such file" in missing.stderr
    flag = run_penstock("check", "--upstream", "http://backend", env={"PENSTOCK_RATE": "often"})
    assert flag.returncode == 2 and flag.stderr.startswith('--rate: "often"')


def test_check_reads_certificates_beside_the_file(written, authority, tmp_path):
    one, other = authority.issue(), authority.issue()
    listener = "upstream: http://backend\nlisten:\n  address: ':8443'\n  tls:\n    cert: {}\n    key: {}\n"
    cert = os.path.relpath(one.cert, tmp_path)
    assert run_penstock("check", "-c", written(listener.format(cert, one.key)), cwd="/usr").returncode == 0
    result = run_penstock("check", "-c", written(listener.format(cert, other.key)))
    assert result.returncode == 2 and re.search(r"f.yaml:6:10: \S+ is not the key of", result.stderr)


@pytest.mark.parametrize("damaged", ["cert", "ca"])
def test_check_finds_a_chain_that_is_cut_short(written, authority, tmp_path, damaged):
    issued = authority.issue()
    whole = Path(issued.cert).read_text()
    (tmp_path / "cut.pem").write_text(whole + whole[:200])
    tls = {**issued.config, damaged: "cut.pem"}
    upstreams = {"api": {"servers": "https://backend", "tls": tls}}
    result = run_penstock("check", "-c", written(json.dumps({"upstream": "api", "upstreams": upstreams})))
    assert result.returncode == 2 and re.search(r"f.yaml:1:\d+: cannot use the .*cut.pem", result.stderr)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_a_comment_ends_at_any_line_end(written, line_end):
    lines = ["# Ours.", "upstream: http://backend", "limits:", "  a: {rate: 7/s}", "always: [a]"]
    assert table(written(line_end.join(lines)))[2:] == [["Every request", "a", "IP address", "1", "7/s"]]


@pytest.mark.parametrize("text, fault", [
    ("", "1:1: the file is empty"),
    ("\n \n", "1:1: the file is empty"),
    ("```yaml\nthreads: 1\n```\n", "1:1: this is a Markdown fence"),
    ("threads:\u00a01\n\nmax_keys: 5\n", "1:9: YAML takes this no-break space"),
    ("threads:\u00a01  # One.\n\nmax_keys: 5\n", "1:9: YAML takes this no-break space"),
    ("log:\n  level: info\n\u00a0 access: off\n  x\n", "3:1: YAML takes this no-break space"),
])
def test_a_spoilt_file_gets_its_cause(written, text, fault):
    result = run_penstock("check", "-c", written(text), "--upstream", "http://backend")
    assert result.returncode == 2 and f"f.yaml:{fault}" in result.stderr


@pytest.mark.parametrize("start, unit, count, fault", [
    ("a: ", "[", 20_000_000, "at most 32 levels"),
    ("{a: [", "1,", 10_000_000, "at most 4000000 values"),
])
def test_brackets_far_past_a_bound_are_refused_unparsed(written, start, unit, count, fault):
    result = run_penstock("check", "-c", written(start + unit * count))
    assert result.returncode == 2 and fault in result.stderr


def test_too_many_limits_are_one_fault(written):
    names = [f"l{number}" for number in range(3000)]
    config = {"upstream": "http://backend", "limits": dict.fromkeys(names, {"rate": "1/s"}), "always": names}
    [fault] = run_penstock("check", "-c", written(json.dumps(config))).stderr.splitlines()
    assert "too many limits" in fault


def test_a_command_without_a_configuration_asks_for_one():
    result = run_penstock("check")
    assert result.returncode == 2 and "pass -c FILE" in result.stderr


def test_flags_alone_serve_one_limit_by_address(start_proxy, backend):
    proxy = start_proxy(None, args=["--upstream", backend.url, "--rate", "2 per hour",
                                    "--trusted-proxies", "127.0.0.1,10.0.0.0/8"])
    assert proxy.statuses(3) == [200, 200, 429]
    assert proxy.get("/", {"X-Forwarded-For": "192.0.2.7"}).status == 200


def test_explain_gives_the_identity_route_and_limits_with_reasons():
    lines = explain("POST", "https://api.example.com/projects/7/export?x=1", "-H", "X-API-Key: k-2",
                    "-H", "X-Forwarded-For: 198.51.100.7", "--ip", "10.0.0.1")
    assert set(lines) >= {
        "Client | 198.51.100.7 (from X-Forwarded-For, sent by the trusted proxy 10.0.0.1)",
        "Consumer | partner (found by its API key)",
        "Plan | pro (the consumer's)",
        "Route | POST /projects/{project}/export",
        "steady | 1000/s, burst 2000; by consumer; cost 5; the consumer's own numbers",
        "exports | 2 at a time; by consumer + path.project; cost 1",
        "GET /health | no: the path differs",
        "POST,PUT,DELETE /* | matches, and continues"}
    assert not any("k-2" in line for line in lines)


@pytest.mark.parametrize("arguments, line", [
    (["GET", "/health"], "GET /health | matches, and skips steady, monthly"),
    (["GET", "/health.json"], "steady | 60/h; by ip (no consumer); cost 1"),
    (["GET", "/login"], "POST /login | no: the method differs"),
    (["GET", "/", "--ip", "192.0.2.5"], "monthly | unlimited"),
    (["GET", "/search"], "Upstream | search (priority low)"),
    (["POST", "/chat"], "POST /chat | no: its condition on body.model does not hold"),
    (["POST", "/chat", "-d", '{"model": "xl"}'], "Route | POST /chat"),
    (["GET", "/a/..%2Fb"],
     "Rejected | with 400, before any limit. Servers disagree on what this path means."),
    (["GET", "/%1b[2J"], r"Routes tried for GET /\x1b[2j"),
])
def test_explain_says(arguments, line):
    assert line in explain(*arguments)


@pytest.mark.parametrize("claims, secret, reason", [
    ({"exp": 1}, "s" * 32, "has expired"),
    ({"nbf": 2**33}, "s" * 32, "is not valid yet"),
    ({"iss": "other"}, "s" * 32, "is from another issuer"),
    ({"aud": "other"}, "s" * 32, "is for another audience"),
    ({"pad": "x" * 33_000}, "s" * 32, "is longer than 32 KiB"),
    ({}, "t" * 32, "signature fits no key"),
])
def test_explain_says_which_check_a_token_fails(written, claims, secret, reason):
    checks = {"secret": "s" * 32, "issuer": "us", "audience": "api"}
    path = written(json.dumps({"mode": "decide", "identity": {"user": {"jwt": checks}}}))
    token = jwt.encode({"sub": "ann", "iss": "us", "aud": "api", **claims}, secret)
    result = run_penstock("explain", "-c", path, "GET", "/", "-H", f"Authorization: Bearer {token}")
    assert reason in result.stdout


def test_explain_fetches_the_jwks_only_to_check_a_token(written, backend):
    key = rsa.generate_private_key(65537, 2048)
    backend.handler = lambda _: Reply(404)
    path = written(json.dumps({"mode": "decide", "identity": {"user": {"jwt": {"jwks_url": backend.url}}}}))
    assert run_penstock("explain", "-c", path, "GET", "/").returncode == 0
    assert not backend.requests

    token = jwt.encode({"sub": "ann"}, key, "RS256")
    command = ["explain", "-c", path, "GET", "/", "-H", f"Authorization: Bearer {token}"]
    assert "it answered 404" in run_penstock(*command).stderr
    backend.handler = lambda _: Reply(body='{"keys": [],}')
    assert "jwks_url gave no keys: this is not a JWKS: well-formed JSON" in run_penstock(*command).stderr
    jwk = json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key()))
    backend.handler = lambda _: Reply(body={"keys": [jwk]})
    assert re.search(r"^User +ann$", run_penstock(*command).stdout, re.MULTILINE)


@pytest.mark.parametrize("option", [["--ip", "nowhere"], ["-H", "no colon"]])
def test_explain_refuses_a_bad_option(option):
    result = run_penstock("explain", "-c", FULL, "GET", "/", *option, env=SECRETS)
    assert result.returncode == 2 and result.stderr.startswith(option[0])


@pytest.mark.parametrize("arguments", [["/login", "POST"], ["POST /login", "x"]])
def test_explain_refuses_a_url_for_the_method(arguments):
    result = run_penstock("explain", "-c", FULL, *arguments, env=SECRETS)
    assert result.returncode == 2 and "is not a method" in result.stderr


def test_limits_has_a_column_for_each_plan_and_names_no_consumer():
    rows = table(FULL)
    assert rows[0] == ["Endpoint", "Limit", "Counted per", "Cost", "free", "anonymous", "pro", "internal"]
    assert ["`POST /projects/{project}/export`", "steady", "client", "5",
            "10/s, burst 50", "60/h", "100/s, burst 500", "unlimited"] in rows
    assert [row[1] for row in rows if row[0] == "`POST /login`"] == [
        "steady", "monthly", "writes", "login-ip", "login-account", "login-guess"]
    assert [row[1] for row in rows if row[0] == "`GET /health`"] == ["none"]
    assert not re.search("acme|partner|office|1000/s|trial", str(rows))


def test_limits_keeps_private_routes_and_values_out(written):
    rows = table(written("""
upstream: http://backend
consumers: {acme: {ips: [192.0.2.7]}}
limits: {all: {rate: 5/s}}
always: [all]
routes:
  - {match: /*, when: {consumer: acme}, skip: [all]}
  - {match: GET|PUT /a, when: {header.X-Pass: hunter2}, cost: 2}
  - {match: /*}
"""))
    assert rows[2:] == [
        [r"`GET\|PUT /a` with `header.X-Pass` set to certain values", "all", "IP address", "2", "5/s"],
        ["`/*`", "all", "IP address", "1", "5/s"]]
