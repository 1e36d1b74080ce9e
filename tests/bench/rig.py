"""What every scenario shares: CPUs, an upstream, the contenders, and measuring them in turns."""

import contextlib
import io
import os
import re
import resource
import statistics
import subprocess
from collections import namedtuple
from pathlib import Path

from harness import HAProxy, Nginx, Proxy, RedisServer, run_penstock
from harness.process import program_path

CPUS = sorted(os.sched_getaffinity(0))
MIB = 1 << 20
PLENTY = 100_000_000
NEVER_REFUSES = {"by": "header.X-API-Key", "rate": "1/min", "burst": PLENTY}

NGINX_MAIN = "master_process off;"
NGINX_LUA = "".join(
    f"load_module /usr/lib/nginx/modules/{name}_module.so;" for name in ("ndk_http", "ngx_http_lua")
)
NGINX_HTTP = f"keepalive_requests {PLENTY}; client_max_body_size 0;"

# Microseconds of CPU for one request, in all and in Redis, and requests a second.
Cost = namedtuple("Cost", "cpu redis rate")


def describe_machine():
    def version(program, flag):
        text = subprocess.run([program_path(program), flag], capture_output=True, text=True)
        return re.search(r"\d+\.\d+\.\d+", text.stdout + text.stderr)[0]

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{len(CPUS)} CPUs ({model[1] if model else os.uname().machine}), Linux {os.uname().release}; "
            f"{run_penstock('--version').stdout.strip()}, nginx {version('nginx', '-v')}, "
            f"HAProxy {version('haproxy', '-v')}, Redis {version('redis-server', '--version')}")


def print_table(heads, rows):
    for row in (heads, ["---"] + ["--:"] * (len(heads) - 1), *rows):
        print(
            "|",
            " | ".join(f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in row),
            "|",
            flush=True,
        )


def print_costs(costs, base=None, subject="Set-up"):
    """`base` names the row that the others are divided by: the first, unless given."""
    base = costs[base or next(iter(costs))]
    print_table([subject, "CPU a request, µs", "of which Redis", "Relative", "Requests a second"], [
        [name, cost.cpu, cost.redis or "", f"{cost.cpu / base.cpu:.2f}x", f"{cost.rate:,.0f}"]
        for name, cost in costs.items()])


class Rig(contextlib.ExitStack):
    """Contenders and their Redis share the first CPU. The upstream and the load have the last two."""

    def __init__(self, options):
        super().__init__()
        self._owner = self
        self.options = options
        self.seconds = options.seconds
        self.rounds = 1 if options.quick else options.rounds
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.upstream = self.start(Nginx, f"""{NGINX_HTTP} server {{
            listen 127.0.0.1:@PORT@ backlog=4096;
            default_type application/json;
            location / {{
              add_header X-Cost 3;
              return 200 '{{"data": "{"x" * 180}", "usage": {{"total_tokens": 3}}}}';
            }}
            location /files/ {{ root .; sendfile on; }}
            location /upload {{ client_body_buffer_size 2m; content_by_lua_block {{ ngx.req.read_body() }} }}
        }}""", NGINX_LUA + NGINX_MAIN, cpus=CPUS[1:][-2:-1] or CPUS[-1:])
        files = self.upstream.directory / "files"
        files.mkdir()
        (files / "large").write_bytes(os.urandom(MIB))
        (files / "large.json").write_text(
            '{"data": [' + '{"text": "twelve words", "n": 1},' * 3100 + '0], "usage": {"total_tokens": 3}}')

    def size(self, full):
        return full // 100 if self.options.quick else full

    def start(self, server, *arguments, cpus=CPUS[:1], **options):
        """A child inherits its CPUs, so this process visits them, and then returns to the load's CPU."""
        os.sched_setaffinity(0, cpus)
        try:
            started = server(*arguments, **options)
        finally:
            os.sched_setaffinity(0, CPUS[-1:])
        started.stores = []
        self._owner.callback(self._close_quietly, started)
        return started

    @contextlib.contextmanager
    def scope(self):
        """Stops what was started inside it."""
        outer = self._owner
        with contextlib.ExitStack() as self._owner:
            self._owner.callback(setattr, self, "_owner", outer)
            yield

    def penstock(self, config=None, redis=True, limit=NEVER_REFUSES, **options):
        """With `limit` on every request, unless `config` has its own, and a Redis of its own."""
        defaults = {"upstream": self.upstream.url, "limits": {"api": limit}, "always": ["api"]}
        stores = [self.start(RedisServer)] if redis else []
        if redis:
            defaults["store"] = strict_store(redis=stores[0].url)
        proxy = self.start(Proxy, config or {}, defaults=defaults, **options)
        proxy.stores = stores
        return proxy

    def nginx(self, burst=PLENTY, listen="", upstream=None):
        """limit_req, which counts on one host."""
        return self._nginx(
            f"limit_req zone=keys {f'burst={burst - 1} nodelay' if burst > 1 else ''};",
            listen=listen,
            upstream=upstream,
            http="limit_req_zone $http_x_api_key zone=keys:64m rate=1r/m; limit_req_status 429;"
            "limit_req_log_level info;",
        )

    def nginx_with_redis(self, burst=PLENTY):
        """The least that a shared limiter can do: a fixed window, one script call, a pooled connection."""
        redis = self.start(RedisServer)
        script = redis.client.script_load("""local count = redis.call('INCR', KEYS[1])
            if count == 1 then redis.call('PEXPIRE', KEYS[1], 60000) end
            return count""")
        nginx = self._nginx(main=NGINX_LUA, location=f"""access_by_lua_block {{
            local store = require("nginx.redis"):new()
            assert(store:connect("127.0.0.1", {redis.port}))
            local left = {burst} - assert(store:evalsha("{script}", 1, ngx.var.http_x_api_key))
            store:set_keepalive(0, 256)
            ngx.header["X-RateLimit-Remaining"] = left > 0 and left or 0
            if left < 0 then ngx.exit(429) end
        }}""")
        nginx.stores = [redis]
        return nginx

    def haproxy(self, burst=PLENTY):
        """A stick table, which counts on one host."""
        return self.start(HAProxy, f"""
            frontend front
              mode http
              bind 127.0.0.1:@PORT@
              stick-table type string size 100k expire 1m store http_req_rate(1m)
              http-request track-sc0 hdr(X-API-Key)
              http-request return status 429 if {{ sc0_http_req_rate gt {burst} }}
              default_backend back
            backend back
              mode http
              option forwardfor
              http-reuse always
              server api 127.0.0.1:{self.upstream.port}""")

    def everyone(self, burst=PLENTY):
        limit = {**NEVER_REFUSES, "burst": burst}
        return {
            "Penstock on Redis": self.penstock(limit=limit),
            "nginx with Lua and Redis": self.nginx_with_redis(burst),
            "Penstock in memory": self.penstock(limit=limit, redis=False),
            "nginx limit_req": self.nginx(burst),
            "HAProxy stick table": self.haproxy(burst),
        }

    def measure(self, cases, more_rounds=1):
        """From {name: (server, load)} to {name: Cost}. The cases take turns, so that drift hits all alike."""
        if not self.options.quick:
            for server, load in cases.values():
                load(server.url, 1)
        count = 1 if self.options.quick else self.rounds * more_rounds
        rounds = [[self._cost(*case) for case in cases.values()] for _ in range(count)]
        return {name: Cost(*map(statistics.median, zip(*costs))) for name, costs in zip(cases, zip(*rounds))}

    def _cost(self, server, load):
        def clocks():
            return server.cpu_seconds(), sum(store.cpu_seconds() for store in server.stores)

        before = clocks()
        done = load(server.url, self.seconds)
        own, redis = (1e6 * (end - start) / done for start, end in zip(before, clocks()))
        return Cost(own + redis, redis, done / self.seconds)

    def _nginx(self, location, http="", main="", listen="", upstream=None):
        upgrade = "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;"
        return self.start(Nginx, f"""{NGINX_HTTP} {http}
            upstream api {{
              server 127.0.0.1:{(upstream or self.upstream).port};
              keepalive 256;
              keepalive_requests {PLENTY};
            }}
            server {{
              listen 127.0.0.1:@PORT@ backlog=4096 {listen};
              location / {{
                {location}
                proxy_pass http://api;
                proxy_http_version 1.1;
                {upgrade if upstream else 'proxy_set_header Connection "";'}
                proxy_set_header X-Forwarded-For $remote_addr;
                proxy_buffering off;
                proxy_request_buffering off;
                proxy_buffer_size 64k;
                proxy_buffers 8 64k;
                client_body_buffer_size 64k;
              }}
            }}""", main + NGINX_MAIN)

    @staticmethod
    def _close_quietly(server):
        with contextlib.redirect_stdout(io.StringIO()):
            server.close()


def strict_store(**where):
    """A request that skipped Redis must fail the run, not speed it up."""
    return {**where, "timeout": "10s", "on_failure": "deny"}
