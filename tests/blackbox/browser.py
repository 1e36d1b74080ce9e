"""Headless Chromium, for the tests of pages: `from browser import browser  # noqa: F401`."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness import free_port
from harness.process import program_path

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1360,1000",
]


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program_path("chromium")
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):  # Its sandbox refuses root.
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(program_path("chromedriver"), port=free_port()), options=options)


def console_errors(driver):
    """What the page has logged as an error since the last call, failed loads included."""
    return [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]


@pytest.fixture(scope="module")
def browser():
    with start_browser() as driver:
        yield driver
