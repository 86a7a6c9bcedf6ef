import http.client
import shutil
import subprocess
import threading
from urllib.parse import urlsplit

import psutil
import pytest

from edgefed.base.errors import InputError
from edgefed_testbed.report import write_report
from edgefed_testbed.report.watch import WatchServer


@pytest.fixture(scope="module")
def server(finished):
    server = WatchServer(finished, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.should_exit = True


def ask(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection(server.host, server.port)
    connection.request(method, path.replace("TOKEN", server.token), headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.read(), reply.headers


def test_the_page_follows_a_run_from_before_its_start(finished, tmp_path, browser):
    live = tmp_path / "live"
    with subprocess.Popen(["edgefed", "watch", live, "--wait"], stdout=subprocess.PIPE) as watch:
        try:
            url = watch.stdout.readline().decode().split()[-1]
            listening = [each.laddr for each in psutil.Process(watch.pid).net_connections()]
            assert listening == [("127.0.0.1", urlsplit(url).port)]
            browser.open(url, "waiting")

            live.mkdir()
            lines = (finished / "metrics.csv").read_text().splitlines(keepends=True)
            (live / "metrics.csv").write_text("".join(lines[:7]) + lines[7][:9])  # cut mid-write
            for name in ("world.safetensors", "scenario.toml"):
                shutil.copy(finished / name, tmp_path)
                (tmp_path / name).rename(live / name)
            browser.wait_until_drawn("2 of 6 rounds done")
            assert len(browser.marks("Learning curve", "symbol")) == 2

            for name in ("metrics.csv", "summary.json"):
                shutil.copy(finished / name, tmp_path)
                (tmp_path / name).rename(live / name)
            browser.wait_until_drawn("finished")
            assert len(browser.marks("Learning curve", "symbol")) == 6
            assert len(list(live.iterdir())) == 4
        finally:
            browser.driver.get("about:blank")
            watch.terminate()
    assert watch.returncode == 0


def test_a_run_with_no_round_yet_has_a_page(copy, browser):
    for name in ("metrics.csv", "evaluation.json", "summary.json"):
        (copy / name).unlink()
    browser.open(write_report(copy).as_uri(), "0 of 6 rounds done")
    assert len(browser.marks("Trade flows", "symbol")) == 3


@pytest.mark.parametrize("path", ["/", "/page.json", "/wrong/", "/wrong/page.json", "/TOKENx/"])
def test_nothing_is_served_without_the_token(server, path):
    status, body, _ = ask(server, path)
    assert status == 403 and server.token.encode() not in body


@pytest.mark.parametrize("host", ["other.example", "127.0.0.1.example:80", "", "[::1"])
def test_a_foreign_host_header_is_refused(server, host):
    assert ask(server, "/TOKEN/page.json", Host=host)[0] == 403
    assert ask(server, "/TOKEN/page.json", Host="localhost:1234")[0] == 200


def test_no_file_is_served_and_nothing_can_be_sent(server, finished):
    (finished / "signing.key").write_text("secret")
    for path in ("signing.key", "../run/signing.key", finished / "signing.key", "summary.json"):
        assert ask(server, f"/TOKEN/{path}")[0] == 404
    assert {ask(server, "/TOKEN/page.json", method)[0] for method in ("POST", "PUT")} == {405}


def test_an_unchanged_page_is_not_sent_again(server):
    tag = ask(server, "/TOKEN/page.json")[2]["ETag"]
    assert ask(server, "/TOKEN/page.json", **{"If-None-Match": tag})[:2] == (304, b"")


def test_a_taken_port_is_named(server, finished):
    with pytest.raises(InputError, match=r"in use.* Change --host or --port"):
        WatchServer(finished, server.host, server.port)
