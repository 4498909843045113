"""Each page once in Firefox. Playwright needs its own build, so this speaks WebDriver BiDi."""

import json
import os
import subprocess
import time
from functools import partial

import pytest
from websockets.sync.client import connect

from hoptrace_dashboards.router import PAGES
from support.pages import render_page, texts
from support.processes import needed

pytestmark = pytest.mark.browser
STAY_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "nimbus.rollouts.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
READ_PAGE = """(async () => {
    const find = (selector) => document.querySelector(selector);
    for (let tries = 0; tries < 600 && find(".root")?.ariaBusy !== "false"; tries++) {
        await new Promise((wake) => setTimeout(wake, 100));
    }
    const main = find("[data-testid=stMain]");
    return JSON.stringify([
        find("h1").textContent,
        getComputedStyle(find(".top")).position,
        main.scrollWidth - main.clientWidth,
    ]);
})()"""


def send(socket, log, method, **params):
    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
    while (reply := json.loads(socket.recv(120)))["type"] == "event":
        log.append(reply["params"])
    assert reply["type"] == "success", reply
    return reply["result"]


@pytest.fixture
def firefox(tmp_path):
    """A connection to a new Firefox, which listens on loopback."""
    preferences = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in STAY_OFFLINE.items())
    (tmp_path / "user.js").write_text("".join(preferences))
    command = [needed("firefox-esr"), "--headless", "--no-remote", "--profile", tmp_path]
    address = tmp_path / "WebDriverBiDiServer.json"
    # Without the second, Firefox ignores the preference that turns its remote settings off.
    environment = os.environ | {"HOME": str(tmp_path), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with subprocess.Popen([*command, "--remote-debugging-port", "0"], env=environment) as process:
        try:
            while not (address.exists() and address.read_text()):
                assert process.poll() is None, "Firefox did not start"
                time.sleep(0.1)
            port = json.loads(address.read_text())["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as socket:
                yield socket
        finally:
            process.terminate()


def test_every_page_is_drawn_without_an_error(firefox, site, demo):
    log = []
    command = partial(send, firefox, log)
    command("session.new", capabilities={})
    command("session.subscribe", events=["log.entryAdded"])
    tab = command("browsingContext.create", type="tab")["context"]
    command("browsingContext.setViewport", context=tab, viewport={"width": 1440, "height": 900})
    for path in PAGES:
        command("browsingContext.navigate", context=tab, url=f"{site}/{path}", wait="complete")
        shown = command(
            "script.evaluate", expression=READ_PAGE, target={"context": tab}, awaitPromise=True
        )
        [headline] = texts(render_page(demo, f"/{path}"), "h1")
        assert json.loads(shown["result"]["value"]) == [headline, "sticky", 0]
    assert [entry["text"] for entry in log if entry["type"] == "javascript"] == []
