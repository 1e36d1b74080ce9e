"""What the tests of the Redis store share."""

import base64
import hashlib
import hmac
import re
import struct

from harness import wait_until
from harness.proxy import ROOT
from operator_tools import code_blocks, metric, wait_for_metric

BY_KEY = {"by": "header.X-Key"}
# A busy machine must not look like an outage.
PATIENT = {"timeout": "10s"}
# Nor may an outage pass for Redis by counting locally.
STRICT = {**PATIENT, "on_failure": "deny"}
EACH_KIND = {
    **{name: {"algorithm": name, "rate": "3/day"}
       for name in ("token_bucket", "fixed_window", "sliding_window", "sliding_log")},
    "quota": {"quota": "3/month"},
}


def key(name):
    return {"X-Key": name}


def stored_key(name, limit="api", shape="b", secret=None):
    """The key of the client `key(name)`, worked out as docs/redis.md describes it."""
    parts = b"h" + struct.pack(">I", len(name)) + name.encode()
    digest = hmac.digest(secret.encode(), parts, "sha256") if secret else hashlib.sha256(parts).digest()
    tag = base64.urlsafe_b64encode(digest[:16]).decode().rstrip("=")
    return f"penstock:{{{tag}}}:{limit}:{shape}".encode()


def stored_use(server, name):
    """The `used` field of a bucket, a window or a log."""
    value = server.client.lindex(name, 0) if name.endswith(b":l") else server.client.get(name)
    return int.from_bytes(value[1:6], "little") if value else 0


def documented(row):
    """What the table row of docs/redis.md that starts so has in its second cell."""
    cell = re.search(rf"^\| {row}[^|]* \| (.*) \|$", (ROOT / "docs/redis.md").read_text(), re.MULTILINE)[1]
    return cell.strip("`").replace("\\|", "|")


def add_documented_user(server, password, *rows):
    """Makes the user `penstock` as docs/redis.md says, with what these rows of its table add."""
    [commands] = code_blocks("redis.md", "text")
    for command in [*commands.splitlines(), *(f"ACL SETUSER penstock {documented(row)}" for row in rows)]:
        server.client.execute_command(*command.replace("PASSWORD", password).split())


def tls_options(authority, certificate):
    """What a Redis needs for TLS, but for its port."""
    return ["--tls-cert-file", certificate.cert, "--tls-key-file", certificate.key,
            "--tls-ca-cert-file", authority.ca, "--tls-replication", "yes"]


def wait_for_store(proxy, up=True):
    wait_for_metric(proxy, "store_up", int(up))


def wait_until_counting(proxy, server):
    wait_until(lambda: metric(proxy, "store_server_up", server=server.address) == 1, what=server.address)


def states(proxy):
    """The changes of Redis's state that the log tells of, in their order."""
    changes = r"counting in Redis|is down(?=, so)|is up again|refuses access|no longer using"
    return re.findall(changes, proxy.log)


def in_turn(proxies, count, target="/", headers=()):
    """The statuses of `count` requests, each sent to the next proxy."""
    return [proxies[n % len(proxies)].get(target, headers).status for n in range(count)]


def assert_undisturbed(*proxies):
    for proxy in proxies:
        assert (metric(proxy, "store_errors_total"), metric(proxy, "store_fallbacks_total")) == (0, 0)


def errors_sent(server, word):
    """How many error replies that start with this word the server has given."""
    return int(server.client.info("errorstats").get(f"errorstat_{word}", "count=0").removeprefix("count="))
