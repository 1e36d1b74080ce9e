"""The dashboard, in headless Chromium."""

from urllib.parse import quote

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from browser import browser, console_errors  # noqa: F401
from harness import wait_until
from operator_tools import one_limit

MARKUP = "<img src=x onerror=document.title=1>"
POLICY = {
    "identity": {"api_key": {"header": "X-API-Key", "unlisted": "by_ip"}},
    "consumers": {"acme": {"api_keys": ["key-of-acme"]}, MARKUP: {"api_keys": ["key-of-markup"]}},
    "limits": {
        "steady": {"by": "consumer", "rate": "2/h"},
        "named": {"by": ["query.name", "ip"], "rate": "1/h"},
        "trial": {"rate": "1/h", "shadow": True},
    },
    "routes": [{"match": "/<b>orders", "limits": ["steady", "trial"]},
               {"match": "/named", "limits": ["named"]}],
}


class Page:
    def __init__(self, driver, proxy):
        self.driver = driver
        driver.get(proxy.admin_url)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.driver.execute_script("return document.querySelector(arguments[0]).innerText", selector)

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.text(selector), what=f"{text!r} in {selector}")

    def sign_in(self, token):
        self.find("#token").send_keys(token + "\n")


@pytest.fixture
def open_page(browser):  # noqa: F811
    def open_signed_in(proxy):
        console_errors(browser)
        page = Page(browser, proxy)
        page.sign_in(proxy.ADMIN_TOKEN)
        page.wait_for("#limits", "steady")
        return page
    yield open_signed_in
    browser.get("about:blank")


def test_it_shows_nothing_without_the_right_token(start_proxy, browser):  # noqa: F811
    proxy = start_proxy(POLICY, admin=True)
    page = Page(browser, proxy)
    page.sign_in("wrong")
    page.wait_for("#sign-in-fault", "token")
    assert not page.find("#dashboard").is_displayed()
    page.sign_in(proxy.ADMIN_TOKEN)
    page.wait_for("#limits", "steady")
    browser.refresh()
    page.wait_for("#limits", "steady")
    page.find("#sign-out").click()
    browser.refresh()
    assert page.find("#sign-in").is_displayed()


def test_it_follows_traffic_and_resets_the_client_refused_most(start_proxy, open_page):
    proxy = start_proxy(POLICY, admin=True)
    page = open_page(proxy)
    acme = {"X-API-Key": "key-of-acme"}
    assert proxy.statuses(5, "/%3Cb%3Eorders", acme) == [200, 200, 429, 429, 429]
    page.wait_for("#refused-clients", "steady\t3")
    assert page.text("#refused-clients").startswith("acme")
    page.wait_for("#shadow-clients", "trial\t4")
    assert page.text("#shadow-clients").startswith("127.0.0.1")
    page.wait_for("#routes", "/<b>orders")
    page.wait_for("#admitted-note", "2 on this instance")
    assert "this instance's counters" == page.text("#usage-scope")
    wait_until(lambda: page.driver.execute_script(
        "return Chart.getChart('traffic').data.datasets[1].data.some((point) => point.y > 0)"))

    page.find("#refused-clients button").click()
    page.wait_for("#usage-text", "0 of 2 left")
    page.find("#reset").click()
    page.wait_for("#usage-text", "was reset and has 2 of 2 left")
    assert proxy.get("/%3Cb%3Eorders", acme).status == 200

    loaded = page.driver.execute_script("return performance.getEntriesByType('resource').map((e) => e.name)")
    assert loaded and all(url.startswith(proxy.admin_url) for url in loaded)
    assert "key-of-acme" not in page.driver.page_source
    assert console_errors(page.driver) == []


def test_it_shows_each_plans_numbers_and_names_a_client_by_what_counted_it(start_proxy, open_page):
    steady = {"by": "consumer", "rate": "1/h", "plans": {"pro": {"rate": "9/h"}}}
    proxy = start_proxy({"identity": {"user": {"header": "X-User", "from": ["127.0.0.1"]}},
                         "plans": ["free", "pro"], **one_limit("steady", **steady)}, admin=True)
    assert proxy.statuses(3, source="127.0.0.2") == [200, 429, 429]
    assert proxy.statuses(2, headers={"X-User": "alice"}) == [200, 429]
    page = open_page(proxy)
    assert "1/h · pro: 9/h" in page.text("#limits")
    page.wait_for("#refused-clients", "…from 127.0.0.1\tsteady\t1")
    assert page.text("#refused-clients").startswith("127.0.0.2\tsteady\t2")


def test_a_client_named_with_html_stays_text(start_proxy, open_page):
    proxy = start_proxy(POLICY, admin=True)
    assert proxy.statuses(2, f"/named?name={quote(MARKUP)}") == [200, 429]
    assert proxy.statuses(4, "/%3Cb%3Eorders", {"X-API-Key": "key-of-markup"}) == [200, 200, 429, 429]
    page = open_page(proxy)
    page.wait_for("#refused-clients", MARKUP)
    page.wait_for("#refused-clients", "steady\t2")
    page.find("#refused-clients button").click()
    page.wait_for("#usage-client", f"{MARKUP} on steady")

    Select(page.find("#lookup-limit")).select_by_value("named")
    name, address = page.driver.find_elements(By.CSS_SELECTOR, "#lookup-keys input")
    name.send_keys(MARKUP)
    address.send_keys("127.0.0.1\n")
    page.wait_for("#usage-text", "0 of 1 left")
    assert MARKUP in page.text("#usage-client")

    proxy.reload({**POLICY, "always": [MARKUP]})
    page.wait_for("#notices", MARKUP)
    assert page.driver.find_elements(By.CSS_SELECTOR, "img, b") == []
    assert page.driver.title == "Penstock"
    assert console_errors(page.driver) == []


def test_it_says_when_redis_or_the_instance_is_gone(start_proxy, open_page, redis_server):
    proxy = start_proxy({**POLICY, "store": {"redis": redis_server.url, "timeout": "10s"}}, admin=True)
    page = open_page(proxy)
    page.wait_for("#store", "Redis is up")
    assert "fleet" in page.text("#usage-scope")
    redis_server.stop()
    page.wait_for("#store", "Redis is down")
    proxy.stop()
    page.wait_for("#notices", "does not answer")
