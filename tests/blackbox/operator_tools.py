"""Reads what an operator reads: the metrics, the access log and the manual."""

import json
import re

from harness import fetch, wait_until
from harness.proxy import ROOT


def one_limit(name="few", **limit):
    return {"limits": {name: limit}, "always": [name]}


def scrape(proxy):
    response = fetch(proxy.admin_port, "GET", "/metrics")
    assert response.status == 200
    return response.text


def metric(proxy, name, **labels):
    """The sum of the samples of `penstock_NAME` that have these labels, or None if there is none."""
    samples = re.findall(rf"^penstock_{name}(?:{{(.*)}})? (\S+)$", scrape(proxy), re.MULTILINE)
    wanted = [f",{label}={json.dumps(value)}" for label, value in labels.items()]
    values = [float(value) for found, value in samples if all(label in f",{found}" for label in wanted)]
    return sum(values) if values else None


def wait_for_metric(proxy, name, value, **labels):
    wait_until(lambda: metric(proxy, name, **labels) == value, what=f"{name}{labels} to be {value}")


def reload(proxy, config):
    """Changes the file, and waits until it is in force."""
    before = proxy.log.count("reloaded")
    proxy.reload(config)
    proxy.wait_for_log("reloaded", before + 1)


def access_lines(path, count):
    """Waits for `count` lines, and returns all that there are."""
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count, what=f"{count} lines")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
