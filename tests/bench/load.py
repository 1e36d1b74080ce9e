"""Sources of load. Each takes a server's URL and a number of seconds, and returns how much it did."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness.wire import encode

BROWSER = {
    "Host": "api.test",
    "User-Agent": "bench/1.0",
    "Accept": "application/json",
    "Accept-Encoding": "gzip",
}


def request(target="/api/items?page=1", headers=None, body=None, method="GET"):
    """Without `headers`, it carries an X-API-Key that differs from request to request."""
    headers = {"X-API-Key": "key-@KEY@"} if headers is None else headers
    return encode(f"{method} {target} HTTP/1.1", {**BROWSER, **headers}, body)


@dataclass
class Wrk:
    """As many requests as the server takes. All must be admitted, or with `refused` nearly none."""

    requests: tuple = (request(),)
    keys: int = 10_000
    connections: int = 64
    refused: bool = False
    pause_ms: int = 0
    nice: int = 0
    sent: int = 0

    def __call__(self, url, seconds):
        with tempfile.NamedTemporaryFile() as file:
            file.write(b"\0".join(self.requests))
            file.flush()
            command = [
                "nice",
                f"-n{self.nice}",
                "wrk",
                "-t1",
                f"-c{self.connections}",
                f"-d{seconds}",
                "--timeout=30",
                f"-s{Path(__file__).with_name('requests.lua')}",
                url,
                "--",
                file.name,
                str(self.keys),
                str(self.sent),
            ]
            report = subprocess.check_output(
                command, text=True, env={**os.environ, "PAUSE_MS": str(self.pause_ms)}
            )
        done, not_admitted, broken = map(int, report.split()[-3:])
        as_meant = done - not_admitted <= 2 * self.keys if self.refused else not_admitted == 0
        assert (
            done and as_meant and not broken
        ), f"{done} requests, {not_admitted} not admitted, {broken} broken"
        self.sent += done
        return done

    def send_at_least(self, url, count):
        while self.sent < count:
            self(url, 1)


def repeat(step, seconds):
    """Calls `step` for that long, and returns how often."""
    count, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        step()
        count += 1
    return count
