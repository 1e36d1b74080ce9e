"""Real servers and clients on loopback, for the black-box tests and the benchmark."""

from .backend import Backend, RawBackend, Reply
from .certificates import Authority
from .peers import HAProxy, Nginx
from .preloads import Names, shifted_clock
from .process import Process, free_port, wait_until
from .proxy import Proxy, run_penstock
from .redis_groups import RedisCluster, RedisSentinels
from .redis_server import RedisServer
from .wire import Closed, Wire, fetch

__all__ = [
    "Authority", "Backend", "Closed", "HAProxy", "Names", "Nginx", "Process", "Proxy", "RawBackend",
    "RedisCluster", "RedisSentinels", "RedisServer", "Reply", "Wire", "fetch", "free_port", "run_penstock",
    "shifted_clock", "wait_until",
]
