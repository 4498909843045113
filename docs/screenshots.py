"""Takes the README's two screenshots, of the demo. It needs Chromium on the PATH."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from hoptrace_collector import connect
from hoptrace_collector.server.access import Access
from hoptrace_dashboards.server.launch import run_dashboards

WIDTH = 1360
MALFORMED_PAYLOAD_RUN = """
select run_id from findings join runs using (run_id)
where kind = 'malformed_payload' and status = 'error' and version is not null
order by started_at desc limit 1
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    folder = parser.parse_args().folder
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH; install it")
    with tempfile.TemporaryDirectory() as store, sync_playwright() as playwright:
        demo = [sys.executable, "-m", "hoptrace_cli", "demo", "--no-ui", "--store", store]
        subprocess.run(demo, check=True, stdout=subprocess.DEVNULL)
        run_id = connect(store).sql(MALFORMED_PAYLOAD_RUN).item()
        views = {"overview": "/", "postmortem": f"/postmortem?run={run_id}"}
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1200})
        with run_dashboards(store, Access(), 0) as port:
            for name, path in views.items():
                page.goto(f"http://127.0.0.1:{port}{path}")
                root = page.wait_for_selector(".root[aria-busy=false]", timeout=60_000)
                page.evaluate("document.fonts.ready")
                page.screenshot(path=folder / f"{name}.png", clip=root.bounding_box())
                print(folder / f"{name}.png")


if __name__ == "__main__":
    main()
