"""Upstream servers that run in threads of the test."""

import contextlib
import socket
import threading
import time
from dataclasses import dataclass

from .process import free_port, wait_until
from .wire import Headers, Wire, chunk, encode


class RawBackend:
    """Calls `serve(wire)` in a thread for each connection, and then closes it.

    `tls` is a server's ssl.SSLContext. A fault in `serve`, other than a lost connection, fails the test.
    """

    def __init__(self, serve, host="127.0.0.1", port=None, tls=None):
        self.port = port or free_port()
        self.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.connections = []
        self._serve = serve
        self._tls = tls
        self._faults = []
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, self.port), family=family, backlog=1024)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def wait_for_connections(self, count):
        wait_until(lambda: len(self.connections) >= count, what=f"{count} connections to the backend")

    def wait_until_idle(self):
        """Waits until every connection has ended."""
        wait_until(lambda: all(wire.socket.fileno() < 0 for wire in self.connections), what="their end")

    def close(self):
        """Stops listening and drops every connection, as a dead server does."""
        self._shut(self._listener)
        self._acceptor.join()
        self._listener.close()
        for wire in self.connections:
            self._shut(wire.socket)
        if self._faults:
            raise self._faults.pop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @staticmethod
    def _shut(connection):
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                wire = Wire(self._listener.accept()[0], timeout=None)
                self.connections.append(wire)
                threading.Thread(target=self._run, args=(wire,), daemon=True).start()

    def _run(self, wire):
        try:
            with wire, contextlib.suppress(OSError):
                if self._tls:
                    wire.socket = self._tls.wrap_socket(wire.socket, server_side=True)
                self._serve(wire)
        except Exception as fault:
            self._faults.append(fault)


@dataclass
class Reply:
    """`body` is bytes, text, a dict to send as JSON, or a generator whose pieces are sent as chunks."""

    status: int = 200
    headers: object = ()
    body: object = b"ok"


class Backend(RawBackend):
    """A keep-alive server that records `requests`, and answers each with `handler(request)`, a Reply.

    The handler may block, and may be replaced at any time. The default one answers "ok" with the status
    that the request names in X-Status, or 200, and holds a request with X-Hold until `release()`.
    """

    def __init__(self, handler=None, **options):
        self.handler = handler or self._obey
        self.requests = []
        self._released = threading.Event()
        super().__init__(self._converse, **options)

    @property
    def last(self):
        return self.requests[-1]

    def wait_for_requests(self, count):
        wait_until(lambda: len(self.requests) >= count, what=f"{count} requests at the backend")

    def release(self):
        self._released.set()

    def close(self):
        self.release()
        super().close()

    def _obey(self, request):
        if "X-Hold" in request.headers:
            self._released.wait()
        return Reply(int(request.headers.get("X-Status", 200)))

    def _converse(self, wire):
        while True:
            request = wire.read_request_head()
            request.arrived = time.monotonic()
            if request.headers.get("Expect", "").lower() == "100-continue":
                wire.send("HTTP/1.1 100 Continue\r\n\r\n")
            self.requests.append(wire.read_body(request))
            self._answer(wire, request, self.handler(request))

    @staticmethod
    def _answer(wire, request, reply):
        line = f"HTTP/1.1 {reply.status} Status"
        if reply.status in (204, 304):
            wire.send(encode(line, reply.headers, None))
        elif hasattr(reply.body, "__next__"):
            wire.send(encode(line, [*Headers(reply.headers), ("Transfer-Encoding", "chunked")], None))
            if request.method != "HEAD":
                for piece in filter(None, reply.body):
                    wire.send(chunk(piece))
                wire.send(chunk(b""))
        else:
            message = encode(line, reply.headers, reply.body)
            wire.send(message[:message.index(b"\r\n\r\n") + 4] if request.method == "HEAD" else message)
