import shutil
import socket

import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait

from running import ENVIRONMENT, SMALL, run_arguments


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, status):
        self.driver.get(url)
        self.wait_until_drawn(status)

    def wait_until_drawn(self, status):
        drawn = "return document.body.dataset.drawn"
        WebDriverWait(self.driver, 120, 0.1).until(lambda d: d.execute_script(drawn) == status)
        assert [entry["message"] for entry in self.driver.get_log("browser")] == []

    def card(self, title):
        return self.driver.find_element("xpath", f"//article[h3='{title}']")

    def marks(self, title, kind):
        """The data behind each mark of a kind that a card's chart has drawn."""
        script = (
            "return [...arguments[0].querySelectorAll(arguments[1])].map(m => m.__data__.datum)"
        )
        return self.driver.execute_script(script, self.card(title), f".role-mark.mark-{kind} > *")

    def text(self, selector):
        return self.driver.find_element("css selector", selector).text


@pytest.fixture(scope="session")
def browser():
    """Chromium, with every address but loopback sent to a proxy that refuses it."""
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("Debian's chromium and chromium-driver are not installed")
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1400,1000"):
            options.add_argument(f"--{flag}")
        options.add_argument(f"--proxy-server=127.0.0.1:{dead_end.getsockname()[1]}")
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
            yield Browser(driver)


@pytest.fixture(scope="session")
def odd_names():
    return [
        "</script><script>window.ran = 1</script>",
        "<img src=x onerror=window.ran=1>",
        "=SUM(A1:A9)",
        "<!--",
        "__proto__",
        "$vega'\\",
    ]


@pytest.fixture(scope="session")
def finished(edgefed, tmp_path_factory, odd_names):
    """A real run of three processes, on a log whose names try to be markup."""
    folder = tmp_path_factory.mktemp("report")
    log = folder / "<b>log.csv"
    log.write_text("\n".join(["object", *odd_names * 60]))
    settings = {
        key: x for key, x in SMALL.items() if key not in ("tasks.kinds", "evaluation.slots")
    }
    settings |= {"trace.path": log, "trace.slot_requests": 7, "network.cache_bits": 1.5e6}
    edgefed(*run_arguments(folder / "run", settings), env=ENVIRONMENT)
    return folder / "run"


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")
