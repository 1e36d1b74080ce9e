"""HTTP/1.1 on a bare socket, so that a test controls and sees every byte."""

import json
import re
import socket
from dataclasses import dataclass, field

from .process import PATIENCE


class Closed(ConnectionError):
    """The peer closed before the message was whole."""


class Headers:
    """Field lines in their order. Names are looked up in any letter case."""

    def __init__(self, lines=()):
        self.lines = list(lines.items() if isinstance(lines, dict) else lines)

    def all(self, name):
        return [value for key, value in self.lines if key.lower() == name.lower()]

    def get(self, name, default=None):
        return self[name] if name in self else default

    def __getitem__(self, name):
        if name not in self:
            raise KeyError(f"no {name} in {self}")
        return ", ".join(self.all(name))

    def __contains__(self, name):
        return bool(self.all(name))

    def __iter__(self):
        return iter(self.lines)

    def __repr__(self):
        return repr(self.lines)


@dataclass
class Message:
    line: str
    headers: Headers
    body: bytes = field(default=b"", repr=False)
    trailers: Headers = field(default_factory=Headers, repr=False)

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class Request(Message):
    method = property(lambda self: self.line.split(" ")[0])
    target = property(lambda self: self.line.split(" ")[1])


class Response(Message):
    status = property(lambda self: int(self.line.split(" ")[1]))

    def members(self, name="RateLimit"):
        """A Structured Field list of quoted names, as {name: {parameter: value}}."""
        members = {}
        for member in self.headers[name].split(","):
            match = re.fullmatch(r'"([^"]*)"((?:;[a-z]+=(?:\d+|"[^"]*"))*)', member.strip())
            assert match and match[1] not in members, f"malformed {name}: {self.headers[name]}"
            pairs = (pair.split("=") for pair in match[2].split(";")[1:])
            members[match[1]] = {key: json.loads(value) for key, value in pairs}
        return members


def to_bytes(data):
    return data.encode("latin-1") if isinstance(data, str) else data


def encode(line, headers, body):
    """A whole message. `body` is None, bytes, text, or a dict or list to send as JSON."""
    headers = Headers(headers)
    if isinstance(body, (dict, list)):
        body = json.dumps(body)
        if "Content-Type" not in headers:
            headers.lines.append(("Content-Type", "application/json"))
    if isinstance(body, str):
        body = body.encode()
    if body is not None and "Content-Length" not in headers and "Transfer-Encoding" not in headers:
        headers.lines.append(("Content-Length", len(body)))
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return to_bytes(f"{line}\r\n{fields}\r\n") + (body or b"")


def chunk(data):
    """One chunk. An empty one ends the body."""
    return b"%x\r\n%s\r\n" % (len(data), to_bytes(data))


class Wire:
    """Either end of a connection."""

    def __init__(self, connection, timeout=PATIENCE):
        self.socket = connection
        self.socket.settimeout(timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = bytearray()

    @classmethod
    def connect(cls, port, host="127.0.0.1", source=None, tls=None, server_name="localhost",
                timeout=PATIENCE):
        """`source` is a loopback address to come from, and `tls` an ssl.SSLContext."""
        connection = socket.create_connection((host, port), timeout, source and (source, 0))
        return cls(tls.wrap_socket(connection, server_hostname=server_name) if tls else connection, timeout)

    def send(self, data):
        self.socket.sendall(to_bytes(data))

    def send_request(self, method="GET", target="/", headers=(), body=None):
        host = [] if "Host" in Headers(headers) else [("Host", "api.test")]
        self.send(encode(f"{method} {target} HTTP/1.1", [*host, *Headers(headers)], body))

    def request(self, method="GET", target="/", headers=(), body=None):
        self.send_request(method, target, headers, body)
        return self.read_response(method)

    def read(self, count):
        while len(self._buffer) < count:
            self._fill()
        data = bytes(self._buffer[:count])
        del self._buffer[:count]
        return data

    def read_until(self, marker):
        while (at := self._buffer.find(marker)) < 0:
            self._fill()
        return self.read(at + len(marker))

    def read_to_end(self):
        """All that arrives until the peer closes. A reset raises ConnectionResetError."""
        try:
            while True:
                self._fill()
        except Closed:
            return self.read(len(self._buffer))

    def is_closed(self):
        """Waits for the peer's next move: true for a close or a reset, false for more bytes."""
        try:
            if not self._buffer:
                self._fill()
            return False
        except ConnectionError:
            return True

    def is_silent(self, seconds):
        """True if neither a byte nor a close arrives for that long."""
        timeout = self.socket.gettimeout()
        self.socket.settimeout(seconds)
        try:
            self.is_closed()
            return False
        except TimeoutError:
            return True
        finally:
            self.socket.settimeout(timeout)

    def read_request_head(self):
        return Request(self._read_line(), self._read_fields())

    def read_response_head(self):
        response = Response(self._read_line(), self._read_fields())
        assert re.match(r"HTTP/1\.[01] \d{3} ", response.line), response.line
        return response

    def read_request(self):
        return self.read_body(self.read_request_head())

    def read_response(self, method="GET"):
        """The next response, which may be a 1xx."""
        response = self.read_response_head()
        bodyless = method == "HEAD" or response.status < 200 or response.status in (204, 304)
        return response if bodyless else self.read_body(response)

    def read_body(self, message):
        if "Transfer-Encoding" in message.headers:
            assert "Content-Length" not in message.headers, message
            pieces = []
            while size := int(self._read_line(), 16):
                pieces.append(self.read(size))
                assert self.read(2) == b"\r\n"
            message.body, message.trailers = b"".join(pieces), self._read_fields()
        elif "Content-Length" in message.headers:
            message.body = self.read(int(message.headers["Content-Length"]))
        elif isinstance(message, Response):
            message.body = self.read_to_end()
        return message

    def close(self):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _fill(self):
        data = self.socket.recv(1 << 18)
        if not data:
            raise Closed(f"closed with {bytes(self._buffer[:200])!r} unread")
        self._buffer += data

    def _read_line(self):
        return self.read_until(b"\r\n")[:-2].decode("latin-1")

    def _read_fields(self):
        pairs = [line.split(":", 1) for line in iter(self._read_line, "")]
        return Headers((name, value.strip(" \t")) for name, value in pairs)


def fetch(port, method="GET", target="/", headers=(), body=None, **options):
    """One request on a new connection. `options` are those of Wire.connect."""
    with Wire.connect(port, **options) as wire:
        return wire.request(method, target, headers, body)
