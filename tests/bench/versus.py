"""CPU per request, beside nginx and HAProxy."""

from harness import Authority, RawBackend, Wire, fetch, free_port
from load import Wrk, repeat, request
from rig import MIB, PLENTY, print_costs, print_table

KEY = {"X-API-Key": "key-@KEY@"}


def beside_everyone(rig, burst=PLENTY, **load):
    print_costs(rig.measure({name: (server, Wrk(**load)) for name, server in rig.everyone(burst).items()}))


def spread(rig):
    beside_everyone(rig)


def hot(rig):
    beside_everyone(rig, keys=1)


def flood(rig):
    beside_everyone(rig, burst=1, keys=1000, refused=True)


def single(rig):
    beside_everyone(rig, connections=1)


def large(rig):
    beside_everyone(rig, requests=[request("/files/large")], connections=16)


def transport(rig):
    authority = Authority(rig.upstream.directory)
    certificate, port = authority.issue(), free_port()
    secure = [
        rig.penstock(
            {"listen": [{"address": f"127.0.0.1:{port}", "tls": certificate.config}]}, False, port=port
        ),
        rig.nginx(
            listen=f"ssl; ssl_protocols TLSv1.3; ssl_certificate {certificate.cert}; "
            f"ssl_certificate_key {certificate.key}"
        ),
    ]
    for server in secure:
        server.url = server.url.replace("http:", "https:")
    plain = [rig.penstock(redis=False), rig.nginx()]
    echo = rig.start(RawBackend, echo_after_upgrade)
    tunnels = [rig.penstock({"upstream": echo.url}, redis=False), rig.nginx(upstream=echo)]
    cases = {
        "TLS with keep-alive": (secure, Wrk()),
        "TLS, 1 MiB responses": (secure, Wrk([request("/files/large")], connections=16)),
        "A full TLS handshake for each request": (secure, handshakes(authority.client_context())),
        "A new connection for each request": (plain, Wrk([request(headers={**KEY, "Connection": "close"})])),
        "1 KiB uploads": (plain, Wrk([request("/upload", body=b"x" * 1024, method="POST")])),
        "1 MiB uploads": (
            plain,
            Wrk([request("/upload", {"X-API-Key": "a"}, b"x" * MIB, "POST")], connections=16),
        ),
        "WebSocket, 100 bytes there and back": (tunnels, messages(100)),
        "WebSocket, 64 KiB there and back": (tunnels, messages(1 << 16)),
    }
    rows = []
    for name, (servers, load) in cases.items():
        ours, theirs = rig.measure({server: (server, load) for server in servers}).values()
        rows.append([name, ours.cpu, theirs.cpu, f"{theirs.cpu / ours.cpu:.2f}x"])
    print_table(["CPU for one, µs", "Penstock in memory", "nginx limit_req", "nginx / Penstock"], rows)


def port_of(url):
    return int(url.rsplit(":", 1)[1])


def handshakes(context):
    """wrk would resume its sessions."""
    def load(url, seconds):
        def step():
            assert (
                fetch(port_of(url), headers={"X-API-Key": "a", "Connection": "close"}, tls=context).status
                == 200
            )
        return repeat(step, seconds)
    return load


def echo_after_upgrade(wire):
    wire.read_request()
    wire.send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
    while data := wire.socket.recv(MIB):
        wire.send(data)


def messages(size):
    """Neither proxy looks into a tunnel, so the bytes need no frames."""
    def load(url, seconds):
        with Wire.connect(port_of(url)) as wire:
            upgrade = {"X-API-Key": "a", "Connection": "upgrade", "Upgrade": "websocket"}
            assert wire.request(headers=upgrade).status == 101
            return repeat(lambda: (wire.send(bytes(size)), wire.read(size)), seconds)
    return load
