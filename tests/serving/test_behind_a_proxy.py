"""`calibrant serve` behind a proxy or a load balancer, and what it writes to its log."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn

from calibrant.values.formulas import same_formula
from support.serving import client_of


@pytest.mark.parametrize("prefix", ["/trust", "trust/"])
def test_links_have_the_proxys_prefix_and_connections_outlast_a_load_balancers(project, monkeypatch, prefix):
    def run_briefly(server, sockets, run=uvicorn.Server.run):
        with ThreadPoolExecutor(1) as thread, client_of(f"http://127.0.0.1:{sockets[0].getsockname()[1]}") as client:
            thread.submit(run, server, sockets)
            try:
                links.extend(re.findall(r'(?:src|href)="(.*?)"', client.get("/docs").text))
                # The proxy takes the prefix off.
                assert all(client.get(link.removeprefix("/trust")).status_code == 200 for link in links)
                assert client.get("/openapi.json").json()["servers"] == [{"url": "/trust"}]
                assert "/trust/docs lists" in client.get("/nowhere").json()["error"]["message"]
                assert server.config.timeout_keep_alive > 600
            finally:
                server.should_exit = True

    links = []
    monkeypatch.setattr(uvicorn.Server, "run", run_briefly)
    monkeypatch.setattr("gc.freeze", lambda: None)
    project.configure()
    project.ok("serve", "--port", 0, "--root-path", prefix)
    assert {link.split("/")[1] for link in links} == {"trust"}


def test_a_whole_address_is_no_root_path(project):
    project.configure()
    assert "such as /calibrant" in project.fails("serve", "--port", 0, "--root-path", "https://example.com/trust")


def test_comparing_formulas_in_a_servers_thread_logs_nothing(monkeypatch, caplog):
    for module in ("parser", "grader"):
        monkeypatch.setattr(f"math_verify.{module}.TIMEOUT_WARNING_SHOWN", False)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(same_formula, "q + 417", "417 + q").result()
    assert not caplog.text
