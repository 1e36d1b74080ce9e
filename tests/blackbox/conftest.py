"""Fixtures for tests that drive the built binary. The classes behind them are in harness/.

    def test_third_request_is_refused(start_proxy, backend, store):
        proxy = start_proxy({"limits": {"few": {"rate": "2/h"}}, "always": ["few"], **store})
        assert proxy.statuses(3) == [200, 200, 429]
        assert len(backend.requests) == 2
"""

import contextlib

import pytest

pytest.register_assert_rewrite("harness", "redis_support")

from harness import Authority, Backend, Proxy, RawBackend, RedisServer  # noqa: E402
from redis_support import STRICT, wait_for_store  # noqa: E402


@pytest.fixture
def own():
    """`own(Nginx(...))` returns its argument, and closes it after the test, the newest first."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def backend(own):
    return own(Backend())


@pytest.fixture
def start_proxy(own, backend):
    """Starts a Proxy, in front of `backend` unless the configuration has an `upstream`."""
    def start(config, **options):
        proxy = own(Proxy(config, defaults={"upstream": backend.url}, **options))
        own(contextlib.ExitStack()).callback(backend.release)  # A held request would hold up the drain.
        return proxy
    return start


@pytest.fixture
def gateway(start_proxy):
    """A proxy with no limits, in front of `backend`."""
    return start_proxy({})


@pytest.fixture
def in_front_of(own, start_proxy):
    """Starts a RawBackend that runs `serve`, and returns a proxy for it, which has it as `upstream`."""
    def start(serve, config=()):
        upstream = own(RawBackend(serve))
        proxy = start_proxy({"upstream": upstream.url, **dict(config)})
        proxy.upstream = upstream
        return proxy
    return start


@pytest.fixture
def redis_server(own):
    return own(RedisServer())


@pytest.fixture
def start_on_redis(start_proxy):
    """Starts a Proxy with an admin listener and this `store`, and waits until it counts there."""
    def start(config, store, **options):
        proxy = start_proxy({**config, "store": store}, admin=True, **options)
        wait_for_store(proxy)
        return proxy
    return start


@pytest.fixture(params=["memory", "redis"])
def store(request):
    """Runs the test once for each store. Its value is the part of a configuration that chooses the store."""
    if request.param == "memory":
        return {}
    return {"store": {"redis": request.getfixturevalue("redis_server").url, **STRICT}}


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))
