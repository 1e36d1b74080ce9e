"""A real Redis. PENSTOCK_REDIS_SERVER names another program, such as valkey-server."""

import os

import redis

from .process import PATIENCE, Process, free_port, program_path

# Otherwise a primary waits seconds for more replicas before a copy, and for its replicas before it exits.
PROMPT = ("--repl-diskless-sync-delay", 0, "--shutdown-timeout", 0)


class RedisServer(Process):
    """Keeps nothing on disk unless told to: after `client.save()`, a restart finds the data again.

    `options` are command-line words, such as "--maxmemory", "1mb". They come last, so they override ours;
    with `config`, that text is its configuration file, as a sentinel needs one.
    """

    def __init__(self, *options, program=None, host="127.0.0.1", port=None, config=None):
        super().__init__()
        self.host = host
        self.port = port or free_port()
        self.address = f"{host}:{self.port}"
        self.url = f"redis://{self.address}"
        self.client = redis.Redis(host, self.port, socket_timeout=PATIENCE)
        self._command = [program_path(program or os.environ.get("PENSTOCK_REDIS_SERVER", "redis-server"))]
        if config is not None:
            (self.directory / "redis.conf").write_text(config)
            self._command.append(self.directory / "redis.conf")
        self._command += ["--bind", host, "--port", self.port, "--save", "", *PROMPT, *options]
        self.start()

    def start(self):
        self.client.connection_pool.disconnect()
        self.spawn(self._command, self.port, self.host)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.client.connection_pool.disconnect()
        super().close()
