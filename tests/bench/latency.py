"""Latency under an open loop: requests leave on a schedule, whether or not earlier ones were answered."""

import contextlib
import gc
import re
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from load import Wrk, request
from rig import print_table

CONNECTIONS = 64
LENGTH = re.compile(rb"content-length: (\d+).*?\r\n\r\n", re.IGNORECASE | re.DOTALL)


def at_fixed_rate(port, rate, seconds, first_key):
    """Seconds from when each request was due, so that a stall counts for all that it held up."""

    total, template = rate * seconds, request()
    requests = [template.replace(b"@KEY@", b"quiet-%d" % (first_key + n)) for n in range(total)]
    latencies, waiting, sent = [], {}, 0
    with contextlib.ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(CONNECTIONS)
        ]
        gc.disable()
        stack.callback(gc.enable)
        start = time.perf_counter() + 0.05
        while len(latencies) < total:
            due, now = start + sent / rate, time.perf_counter()
            assert now < start + seconds + 20, "the server does not keep up"
            can_send = idle and sent < total
            if can_send and due <= now:
                connection = idle.pop()
                connection.sendall(requests[sent])
                waiting[connection] = due, bytearray()
                sent += 1
                continue
            for connection in select.select(waiting, [], [], due - now if can_send else 1)[0]:
                was_due, received = waiting[connection]
                received += connection.recv(65536)
                assert received.startswith(b"HTTP/1.1 200"), received
                if (head := LENGTH.search(received)) and len(received) == head.end() + int(head[1]):
                    latencies.append(time.perf_counter() - was_due)
                    del waiting[connection]
                    idle.append(connection)
    return latencies


def print_percentiles(rig, servers, rate, meanwhile=lambda *_: None):
    seconds = rig.seconds * (1 if rig.options.quick else 2)
    samples = {name: [] for name in servers}
    with ThreadPoolExecutor() as pool:
        for _ in range(rig.rounds):
            for name, server in servers.items():
                background = pool.submit(meanwhile, server.url, seconds)
                samples[name] += at_fixed_rate(server.port, rate, seconds, len(samples[name]))
                background.result()
    print_table([f"At {rate:,} a second", "p50, µs", "p99, µs", "p99.9, µs"], [
        [name, *(f"{1e6 * sorted(times)[int(share * len(times))]:,.0f}" for share in (0.5, 0.99, 0.999))]
        for name, times in samples.items()])


def latency(rig):
    servers = {**rig.everyone(), "No proxy": rig.upstream}
    for server in servers.values():
        at_fixed_rate(server.port, 500, 1, first_key=0)
    print_percentiles(rig, servers, 500 if rig.options.quick else 4000)


def neighbour(rig):
    # The flood yields its CPU to the quiet client, or the client's own wait for it would be measured.
    print_percentiles(rig, rig.everyone(burst=1), 1000, Wrk(keys=1, refused=True, nice=19))
