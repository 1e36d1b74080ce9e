"""The binary under test, named by PENSTOCK_BINARY."""

import os
import re
import signal
import subprocess
from pathlib import Path

import yaml

from .process import PATIENCE, Process, free_port
from .wire import Wire, fetch

ROOT = Path(__file__).resolve().parents[3]
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def binary():
    return Path(os.environ.get("PENSTOCK_BINARY", ROOT / "build/dev/penstock")).absolute()


def run_penstock(*arguments, env=None, **options):
    """Runs a command that ends by itself, and returns its subprocess.CompletedProcess, with text output."""
    options = {"capture_output": True, "text": True, "timeout": 3 * PATIENCE, **options}
    result = subprocess.run([binary(), *map(str, arguments)], env={**os.environ, **(env or {})}, **options)
    assert not SANITIZER_REPORT.search(str(result.stderr)), result.stderr
    return result


class Proxy(Process):
    """`penstock run`. On leaving its `with` block it must exit with 0 and no sanitizer report.

    `config` is a dict or YAML text; None runs on `args` alone, with `--listen` added. Top-level keys that it
    lacks come from `defaults`, and from here: `listen` on `port`, one thread and, with `admin`, an admin
    listener on `admin_port`. A config with its own `listen` must pass the `port` to wait for. In a dict,
    a top-level None leaves its key out. `wrapper` is a command to run the binary under, such as prlimit.
    """

    ADMIN_TOKEN = "admin-token-for-the-tests"

    def __init__(self, config, *, defaults=None, port=None, host="127.0.0.1", admin=False, args=(), env=None,
                 wrapper=()):
        super().__init__()
        self.host = host
        self.port = port or free_port()
        self.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.url = f"http://{self.address}"
        self.config_path = self.directory / "penstock.yaml"
        self._killed = False
        self._defaults = {"listen": self.address, "threads": 1, **(defaults or {})}
        if admin:
            self.admin_port = free_port()
            self.admin_url = f"http://127.0.0.1:{self.admin_port}"
            self._defaults["admin"] = {"listen": f"127.0.0.1:{self.admin_port}", "token": self.ADMIN_TOKEN}
        if config is None:
            source = ["--listen", self.address]
        else:
            self.write_config(config)
            source = ["-c", self.config_path]
        self.spawn([*wrapper, binary(), "run", *source, *args], self.port, host, env)

    def write_config(self, config):
        """Replaces the file in one step, so that the proxy never reads half of it."""
        text, entries = (config.rstrip("\n") + "\n", {}) if isinstance(config, str) else ("", dict(config))
        for key, value in self._defaults.items():
            if f"\n{key}:" not in f"\n{text}":
                entries.setdefault(key, value)
        text += "".join(yaml.safe_dump({key: value}, sort_keys=False)
                        for key, value in entries.items() if value is not None)
        draft = self.directory / "draft"
        draft.write_text(text)
        draft.replace(self.config_path)

    def reload(self, config=None):
        """Sends SIGHUP, and does not wait for its effect."""
        if config is not None:
            self.write_config(config)
        self.signal(signal.SIGHUP)

    def connect(self, **options):
        """A connection of one's own, for raw bytes or for several requests. See Wire.connect."""
        return Wire.connect(self.port, self.host, **options)

    def request(self, method, target="/", headers=(), body=None, **options):
        """One request on a new connection. `source="127.0.0.2"` makes it another client's."""
        return fetch(self.port, method, target, headers, body, host=self.host, **options)

    def get(self, target="/", headers=(), **options):
        return self.request("GET", target, headers, **options)

    def post(self, target="/", headers=(), body=b"", **options):
        return self.request("POST", target, headers, body, **options)

    def statuses(self, count, target="/", headers=(), method="GET", **options):
        """The statuses of `count` requests, sent one after another."""
        return [self.request(method, target, headers, **options).status for _ in range(count)]

    def admin(self, method, target, body=None):
        return fetch(self.admin_port, method, target, {"Authorization": f"Bearer {self.ADMIN_TOKEN}"}, body)

    def kill(self):
        """SIGKILL, as in a crash. No clean exit is expected after it."""
        self._killed = True
        super().kill()

    def close(self):
        crashed_on_purpose = self._killed
        status = self.stop()
        log = self.log
        super().close()
        print(log, end="")  # pytest shows it when the test has failed.
        assert not SANITIZER_REPORT.search(log), log
        assert crashed_on_purpose or status == 0, f"penstock ended with {status} on SIGTERM:\n{log}"
