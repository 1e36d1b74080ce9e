"""How time and memory grow with consumers, keys, connections and bodies."""

import time

from features import price_list
from harness import RawBackend, run_penstock, wait_until
from load import Wrk, repeat
from rig import MIB, print_table


def milliseconds(action):
    start = time.monotonic()
    action()
    return 1e3 * (time.monotonic() - start)


def control(rig):
    sizes = [rig.size(10_000), rig.size(100_000)]
    columns = [control_times(rig, consumers) for consumers in sizes]
    print_table(["Milliseconds, with 500 routes", *(f"{size:,} consumers" for size in sizes)],
                [[name, *(column[name] for column in columns)] for name in columns[0]])


def control_times(rig, consumers):
    def wait_for_burst(key, burst):
        def shown():
            answers.append(milliseconds(lambda: responses.append(proxy.get("/", {"X-API-Key": key}))))
            return responses[-1].headers["X-RateLimit-Limit"] == str(burst)
        wait_until(shown, timeout=120, interval=0.002)

    def check():
        assert run_penstock("check", "-c", proxy.config_path).returncode == 0

    def look_up():
        assert proxy.admin("GET", "/api/usage?limit=api&key=c1").status == 200

    def put():
        consumer = {"api_keys": ["new-key"], "limits": {"api": {"rate": "1/min", "burst": 7777}}}
        assert proxy.admin("PUT", "/api/consumers/new", consumer).status < 300
        wait_for_burst("new-key", 7777)

    answers, responses = [], []
    first, second = price_list(500, consumers), price_list(500, consumers, burst=9999)
    with rig.scope():
        start = time.monotonic()
        proxy = rig.penstock(first, admin=True)
        times = {"Start, with its Redis": 1e3 * (time.monotonic() - start), "`check`": milliseconds(check)}
        times["`GET /api/usage`"] = 1e3 / repeat(look_up, 1)
        times["`PUT /api/consumers`, until it is in force"] = milliseconds(put)
        proxy.write_config(second)
        answers.clear()
        times["Reload, until it is in force"] = milliseconds(
            lambda: (proxy.reload(), wait_for_burst("key-00001", 9999))
        )
        times["The slowest request during the reload"] = max(answers)
    return times


def keys(rig):
    rows = []
    for redis in (False, True):
        for count in (rig.size(100_000), rig.size(1_000_000)):
            with rig.scope():
                # No key may expire before it is counted.
                limit = {"by": "header.X-API-Key", "rate": "1/d", "burst": 1_000_000}
                proxy = rig.penstock(
                    {"mode": "decide", "upstream": None, "max_keys": 1_100_000}, redis, limit
                )
                proxy.get()
                resident, stored = proxy.resident_bytes(), stored_bytes(proxy)
                load = Wrk(keys=count)
                load.send_at_least(proxy.url, count)
                cost = rig.measure({count: (proxy, load)})[count]
                row = [f"{count:,} {'on Redis' if redis else 'in memory'}", cost.cpu,
                       (proxy.resident_bytes() - resident) / count, ""]
                if redis:
                    row[-1] = (stored_bytes(proxy) - stored) / proxy.stores[0].client.dbsize()
                rows.append(row)
    print_table(
        ["Token-bucket keys", "CPU a decision, µs", "Penstock's bytes a key", "Redis's bytes a key"], rows
    )


def stored_bytes(proxy):
    return sum(store.client.info("memory")["used_memory"] for store in proxy.stores)


def footprint(rig):
    proxy = rig.penstock()
    assert proxy.get().status == 200
    idle = proxy.resident_bytes()
    crowd = rig.size(10_000)
    for _ in range(crowd):
        assert rig.enter_context(proxy.connect()).request().status == 200
    rows = [
        ["Idle, with one thread", f"{idle / MIB:.1f} MiB"],
        [
            f"Each of {crowd:,} idle keep-alive connections",
            f"{(proxy.resident_bytes() - idle) / crowd:,.0f} bytes",
        ],
    ]
    size = rig.size(1024) * MIB
    for direction in ("upload", "download"):
        growth = growth_under_body(rig, direction, size)
        rows.append(
            [f"Growth under a {size // MIB:,} MiB {direction} to a slow reader", f"{growth / MIB:.2f} MiB"]
        )
    print_table(["Resident memory", "Size"], rows)


def growth_under_body(rig, direction, size):
    def pour(wire):
        for _ in range(size // MIB):
            wire.send(bytes(MIB))

    def sip(wire):
        for _ in range(size // MIB):
            wire.read(MIB)
            resident.append(proxy.resident_bytes())
            time.sleep(0.002)

    def serve(wire):
        wire.read_request_head()
        if direction == "upload":
            sip(wire)
        wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: {size if direction == 'download' else 0}\r\n\r\n")
        if direction == "download":
            pour(wire)

    proxy = rig.penstock({"upstream": rig.start(RawBackend, serve).url})
    resident = [proxy.resident_bytes()]
    with proxy.connect() as client:
        client.send_request("PUT", "/", {"Content-Length": size if direction == "upload" else 0})
        if direction == "upload":
            pour(client)
        assert client.read_response_head().status == 200
        if direction == "download":
            sip(client)
    return max(resident) - resident[0]
