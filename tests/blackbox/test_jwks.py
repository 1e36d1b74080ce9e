"""Keys that come from a JWKS: rotation, outages and reloads."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import Backend, Reply, wait_until
from operator_tools import metric, reload, wait_for_metric

KEYS = {name: rsa.generate_private_key(65537, 2048) for name in ("old", "new")}


def publish(*names):
    keys = [{**json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(KEYS[name].public_key())), "kid": name}
            for name in names]
    return lambda _: Reply(body={"keys": keys})


def config(issuer, rate="1000/s", **options):
    return {
        "identity": {"user": {"jwt": {"jwks_url": f"{issuer.url}/keys", "plan_claim": "plan", **options}}},
        "plans": ["free", "pro"],
        "limits": {"steady": {"by": "user", "rate": rate, "plans": {"pro": {"rate": "5000/s"}}}},
        "always": ["steady"],
    }


def is_believed(proxy, name, kid=None):
    token = jwt.encode({"sub": "u", "plan": "pro", "exp": time.time() + 600}, KEYS[name], "RS256",
                       {"kid": kid or name})
    return proxy.get(headers={"Authorization": f"Bearer {token}"}).headers["X-RateLimit-Limit"] == "5000"


@pytest.fixture
def issuer(own):
    return own(Backend(publish("old")))


def test_the_first_request_is_verified_with_keys_fetched_over_tls(start_proxy, own, authority):
    issuer = own(Backend(publish("old"), tls=authority.issue().server_context()))
    assert is_believed(start_proxy(config(issuer, jwks_ca=authority.ca)), "old")


def test_an_unknown_key_causes_one_early_fetch(start_proxy, issuer):
    proxy = start_proxy(config(issuer))
    issuer.handler = publish("new")
    wait_until(lambda: is_believed(proxy, "new"))
    for number in range(10):
        assert not is_believed(proxy, "old", kid=f"invented-{number}")
        time.sleep(0.05)
    assert len(issuer.requests) == 2


def test_a_withdrawn_key_stops_counting_at_the_next_refresh(start_proxy, issuer):
    proxy = start_proxy(config(issuer, jwks_refresh="1s"))
    assert is_believed(proxy, "old")
    issuer.handler = publish("new")
    wait_until(lambda: not is_believed(proxy, "old"))


@pytest.mark.parametrize("answer", [Reply(503), Reply(body="<html>"), Reply(body={"keys": []})])
def test_keys_outlast_an_outage_and_a_reload_during_it(start_proxy, issuer, answer):
    proxy = start_proxy(config(issuer, jwks_refresh="1s"), admin=True)
    assert metric(proxy, "jwks_up") == 1
    issuer.handler = lambda _: answer
    wait_for_metric(proxy, "jwks_up", 0)
    reload(proxy, config(issuer, "2000/s", jwks_refresh="1s"))
    assert is_believed(proxy, "old")
    assert proxy.log.count("cannot use jwks_url") == 1


def test_it_starts_without_the_issuer_and_catches_up(start_proxy, issuer):
    issuer.handler = lambda _: Reply(503)
    proxy = start_proxy(config(issuer), admin=True)
    assert metric(proxy, "jwks_up") == 0
    issuer.handler = publish("old")
    wait_for_metric(proxy, "jwks_up", 1)
    assert is_believed(proxy, "old")
