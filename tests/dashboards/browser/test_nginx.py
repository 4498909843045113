"""The collector and its dashboards behind nginx with TLS, configured as docs/operating.md says."""

import re
import socket
import subprocess
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from hoptrace_collector import connect
from support.processes import REPOSITORY, collector, needed, run, script

pytestmark = pytest.mark.browser
TOKEN = "open-sesame"
SEND_A_CALL = """
    from opentelemetry.exporter.otlp.proto.{protocol}.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    turn = {{"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "{protocol}-sender"}}
    provider.get_tracer("app").start_span("invoke_agent", attributes=turn).end()
"""


def free_port():
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        return listener.getsockname()[1]


def write_config(folder, port, server, ui_port):
    """The documented configuration, on loopback: `localhost` is the dashboards' host name."""
    manual = (REPOSITORY / "docs" / "operating.md").read_text()
    servers = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    for documented, here in {
        "/etc/ssl": str(folder),
        "listen 443": f"listen 127.0.0.1:{port}",
        "https://traces.example.com": f"https://localhost:{port}",
        "traces.example.com": "localhost",
        "127.0.0.1:4317": server.grpc.removeprefix("http://"),
        "http://127.0.0.1:4318": server.url,
        "127.0.0.1:8501": f"127.0.0.1:{ui_port}",
    }.items():
        assert documented in servers
        servers = servers.replace(documented, here)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
    config = folder / "nginx.conf"
    config.write_text(
        f"daemon off; master_process off; pid {folder / 'pid'}; events {{}}"
        f"http {{ access_log off; {paths} {servers} }}"
    )
    return config


@pytest.fixture
def port(tmp_path, store):
    """The port on which nginx serves a collector and its dashboards."""
    nginx, port, ui_port = needed("nginx"), free_port(), free_port()
    run(
        [
            *(needed("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"),
            *("-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"),
            *("-keyout", tmp_path / "hoptrace.key", "-out", tmp_path / "hoptrace.pem"),
        ]
    )
    with collector(store, "--ui-port", ui_port, ui=True, HOPTRACE_TOKEN=TOKEN) as server:
        config = write_config(tmp_path, port, server, ui_port)
        with subprocess.Popen([nginx, "-e", "stderr", "-c", config]) as proxy:
            while not (tmp_path / "pid").exists():
                assert proxy.poll() is None, "nginx did not start"
                time.sleep(0.05)
            yield port
            proxy.terminate()


def test_spans_arrive_and_a_browser_signs_in_scores_and_signs_out(browser, port, tmp_path, store):
    for protocol in ("http", "grpc"):
        sent = script(
            tmp_path,
            SEND_A_CALL.format(protocol=protocol),
            OTEL_EXPORTER_OTLP_ENDPOINT=f"https://127.0.0.1:{port}",
            OTEL_EXPORTER_OTLP_CERTIFICATE=tmp_path / "hoptrace.pem",
            REQUESTS_CA_BUNDLE=tmp_path / "hoptrace.pem",  # If set, it overrides the line above.
            OTEL_EXPORTER_OTLP_HEADERS=f"authorization=Bearer%20{TOKEN}",
        )
        assert "Failed to export" not in sent.stderr
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"https://localhost:{port}/agents?since=all")
        page.get_by_label("token").fill("wrong")
        page.keyboard.press("Enter")
        page.get_by_label("That token cannot read").fill(TOKEN)
        page.keyboard.press("Enter")
        for protocol in ("http", "grpc"):
            expect(page.locator(".view")).to_contain_text(f"{protocol}-sender")
        assert page.url == f"https://localhost:{port}/agents?since=all"
        assert [(c["secure"], c["httpOnly"]) for c in context.cookies()] == [(True, True)]

        page.goto(f"https://127.0.0.1:{port}/")
        page.get_by_role("link", name="Post-mortem").click()
        expect(page).to_have_url(re.compile("run="))
        page.get_by_text("Give a score").click()
        page.locator("input[name=value]").fill("1")
        page.keyboard.press("Enter")
        expect(page.locator(".toast")).to_have_text("Saved: quality = 1")
        assert connect(store).scores()["mean"].to_list() == [1]
        page.get_by_text("Sign out").click()
        expect(page.get_by_text("Enter the collector's token.")).to_be_visible()
        assert context.cookies() == []
