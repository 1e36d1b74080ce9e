"""API keys, users, consumers and plans. The tokens are made by PyJWT."""

import base64
import hashlib
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

SECRET = "a secret that is long enough for every one of the HS algorithms, 64+"
RSA = rsa.generate_private_key(65537, 2048)
KEYS = {
    "HS256": SECRET, "HS384": SECRET, "HS512": SECRET,
    "RS256": RSA, "RS512": RSA, "PS256": RSA, "PS384": RSA,
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "ES384": ec.generate_private_key(ec.SECP384R1()),
    "ES512": ec.generate_private_key(ec.SECP521R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def public_pem(key):
    return key.public_key().public_bytes(serialization.Encoding.PEM,
                                         serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def bearer(claims, algorithm="HS256", key=SECRET):
    return {"Authorization": "Bearer " + jwt.encode(claims, key, algorithm)}


def tiers(identity, **more):
    """An hour allows 1 request when anonymous, 2 on the free plan and 5 on pro."""
    return {
        "identity": identity, "plans": ["free", "anonymous", "pro", "staff"], "anonymous_plan": "anonymous",
        "limits": {"hourly": {"by": "consumer", "rate": "2/h", "plans": {
            "anonymous": {"rate": "1/h"}, "pro": {"rate": "5/h"}, "staff": "unlimited"}}},
        "always": ["hourly"], **more}


def allowance(response):
    return int(response.headers["X-RateLimit-Limit"])


@pytest.mark.parametrize("algorithm", KEYS)
def test_a_signed_token_names_the_user_and_the_plan(start_proxy, tmp_path, algorithm):
    key = KEYS[algorithm]
    if key is SECRET:
        source = {"secret": SECRET}
    else:
        (tmp_path / "key.pem").write_text(public_pem(key))
        source = {"public_key": str(tmp_path / "key.pem")}
    proxy = start_proxy(tiers({"user": {"jwt": {**source, "plan_claim": "plan"}}}))
    tokens = [bearer({"sub": "ann", "jti": str(number)}, algorithm, key) for number in range(3)]
    assert [proxy.get("/", token).status for token in tokens] == [200, 200, 429]
    assert allowance(proxy.get("/", bearer({"sub": "bob", "plan": "pro"}, algorithm, key))) == 5


def test_an_invalid_token_has_no_user_and_buys_no_plan(start_proxy):
    proxy = start_proxy(tiers({
        "api_key": {"bearer": True, "unlisted": "separate"},
        "user": {"jwt": {"secret": SECRET, "plan_claim": "plan", "issuer": "us", "audience": "api"}}}))
    claims = {"sub": "ann", "plan": "pro", "iss": "us", "aud": "api"}
    assert allowance(proxy.get("/", bearer(claims))) == 5
    assert allowance(proxy.get("/", bearer({**claims, "plan": "unheard-of"}))) == 2
    assert proxy.get().status == 200
    for invalid in [bearer(claims, key=SECRET + "!"), bearer(claims, "none", None),
                    bearer(claims, "RS256", RSA),
                    bearer({**claims, "exp": int(time.time()) - 1}), bearer({**claims, "nbf": 2 ** 33}),
                    bearer({**claims, "iss": "them"}), bearer({**claims, "aud": "other"})]:
        response = proxy.get("/", invalid)
        assert (response.status, allowance(response)) == (429, 1)


def test_a_claim_counts_and_a_token_may_come_in_a_cookie(start_proxy):
    proxy = start_proxy({"identity": {"user": {"jwt": {"public_key": public_pem(RSA), "cookie": "session"}}},
                         "limits": {"team": {"by": "jwt.org.id", "rate": "1/h"}}, "always": ["team"]})
    tokens = [jwt.encode({"sub": user, "org": {"id": org}}, RSA, "RS256")
              for user, org in [("ann", 1), ("bob", 2), ("cy", 1)]]
    assert [proxy.get("/", {"Cookie": f"session={token}"}).status for token in tokens] == [200, 200, 429]


def test_a_bearer_key_is_one_in_any_case_and_spacing(start_proxy):
    proxy = start_proxy({"identity": {"api_key": {"bearer": True, "unlisted": "separate"}},
                         "limits": {"key": {"by": "api_key", "rate": "3/h"}}, "always": ["key"]})
    spellings = ["Bearer k", "bearer k", "BEARER k", "Bearer    k", "bEaReR  k  ", "Bearer other"]
    statuses = [proxy.get("/", {"Authorization": spelling}).status for spelling in spellings]
    assert statuses == [200, 200, 200, 429, 429, 200]


def test_a_consumers_keys_users_and_addresses_share_its_counter(start_proxy, store):
    identity = {"api_key": {"header": "X-Key", "query": "key", "basic": True, "unlisted": "by_ip"},
                "user": {"jwt": {"secret": SECRET, "plan_claim": "plan"}}}
    acme = {"plan": "pro", "api_keys": ["k-1", "sha256:" + hashlib.sha256(b"k-2").hexdigest()],
            "users": ["u-17"], "ips": ["127.0.0.2"]}
    proxy = start_proxy(tiers(identity, consumers={"acme": acme}, **store))
    responses = [proxy.get("/", {"X-Key": "k-1"}), proxy.get("/?key=k-2"),
                 proxy.get("/", {"Authorization": "Basic " + base64.b64encode(b"k-1:").decode()}),
                 proxy.get("/", bearer({"sub": "u-17", "plan": "staff"})), proxy.get(source="127.0.0.2")]
    assert [response.members()["hourly"]["r"] for response in responses] == [4, 3, 2, 1, 0]
    assert [proxy.get("/?key=k-1").status, proxy.get().status] == [429, 200]


@pytest.mark.parametrize("unlisted, statuses", [
    ("separate", [200, 200, 200]), ("by_ip", [200, 429, 429]), ("reject", [401, 401, 200])])
def test_invented_keys(start_proxy, unlisted, statuses):
    proxy = start_proxy(tiers({"api_key": {"header": "X-Key", "unlisted": unlisted}}))
    assert [proxy.get("/", headers).status for headers in [{"X-Key": "a"}, {"X-Key": "b"}, {}]] == statuses


def test_a_users_header_is_believed_only_from_the_listed_peers(start_proxy):
    proxy = start_proxy(tiers({"user": {"header": "X-User", "from": ["127.0.0.2"]}}))
    assert [proxy.get("/", {"X-User": user}).status for user in "ab"] == [200, 429]
    assert [proxy.get("/", {"X-User": user}, source="127.0.0.2").status for user in "aaab"] == [
        200, 200, 429, 200]


def test_own_numbers_unlimited_and_a_change_of_plan(start_proxy, store):
    consumers = {"partner": {"users": ["partner"], "limits": {"hourly": {"rate": "9/h"}}}}
    proxy = start_proxy(tiers({"user": {"jwt": {"secret": SECRET, "plan_claim": "plan"}}},
                              consumers=consumers, **store))
    assert allowance(proxy.get("/", bearer({"sub": "partner"}))) == 9
    assert proxy.statuses(7, "/", bearer({"sub": "us", "plan": "staff"})) == [200] * 7
    assert proxy.statuses(3, "/", bearer({"sub": "ann"})) == [200, 200, 429]
    assert proxy.statuses(4, "/", bearer({"sub": "ann", "plan": "pro"})) == [200, 200, 200, 429]
