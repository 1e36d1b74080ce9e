"""scripts/demo, on the binary under test."""

import os
import re
import signal
import subprocess

import pytest

from harness import Process, fetch
from harness.process import PATIENCE, accepts, free_ports
from harness.proxy import ROOT, binary

DEMO = ROOT / "scripts/demo"


@pytest.mark.parametrize("flags, proxies", [([], 1), (["--redis"], 2)])
def test_once_shows_requests_passing_and_then_a_429(flags, proxies):
    ports = free_ports(4)
    environment = {**os.environ, "PENSTOCK_BINARY": binary(), "DEMO_PORT": str(ports[0])}
    output = subprocess.check_output(
        [DEMO, "--once", *flags], env=environment, text=True, timeout=2 * PATIENCE
    )
    urls, statuses = zip(*re.findall(r"GET (\S+)  (\d+)", output))
    # A token returns every two seconds, which a busy machine may take.
    assert statuses in [("200",) * passed + ("429",) for passed in (5, 6)]
    assert len(set(urls)) == proxies and "Retry-After: " in output
    assert not any(accepts(port) for port in ports)


def test_it_serves_until_it_is_stopped(own):
    ports = free_ports(2)
    demo = own(Process())
    demo.spawn([DEMO], env={"PENSTOCK_BINARY": binary(), "DEMO_PORT": ports[0]})
    demo.wait_for_log("Ctrl-C")
    assert "sample backend" in fetch(ports[0], source="127.0.0.2").text
    demo.signal(signal.SIGTERM)
    demo.child.wait(PATIENCE)
    assert not any(accepts(port) for port in ports)
