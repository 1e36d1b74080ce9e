"""Real servers and clients on loopback, for the black-box tests and the benchmark."""

from .backend import Backend, RawBackend, Reply
from .certificates import Authority
from .peers import HAProxy, Nginx
from .process import Process, free_port, wait_until
from .proxy import Proxy, run_penstock
from .redis_server import RedisServer
from .wire import Closed, Wire, fetch

__all__ = [
    "Authority", "Backend", "Closed", "HAProxy", "Nginx", "Process", "Proxy", "RawBackend", "RedisServer",
    "Reply", "Wire", "fetch", "free_port", "run_penstock", "wait_until",
]
