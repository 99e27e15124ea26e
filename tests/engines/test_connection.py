"""TLS, proxies and redirects, between servers on loopback."""

import ssl
import subprocess

import pytest

from calibrant.engines.protocol import Request
from calibrant.errors import CalibrantError
from support.server import Refuse, Server, running

HELLO = [Request((("user", "Hello"),), 4)]


def test_a_servers_certificate_is_checked(ask, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context, secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Server()
    context.load_cert_chain(certificate, key)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with running(secure):
        url = secure.url.replace("http:", "https:")
        with pytest.raises(CalibrantError, match=r"Cannot reach.*certificate verify failed"):
            ask(HELLO, base_url=url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert ask(HELLO, base_url=url)[0].text == "ok"


def test_the_environments_proxy_is_used_unless_it_is_exempt(ask, server, monkeypatch):
    with running(Server()) as proxy:
        monkeypatch.setenv("http_proxy", f"http://ann:se%40cret@127.0.0.1:{proxy.server_port}")
        for exempt in ("", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exempt)
            ask(HELLO, revision=f"exempt {exempt}")
    ((path, headers),) = proxy.calls
    assert (path, headers["Proxy-Authorization"]) == (f"{server.url}/chat/completions", "Basic YW5uOnNlQGNyZXQ=")
    assert len(server.calls) == 1


def test_a_redirect_is_followed_and_the_key_stays_behind(ask, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    with running(Server()) as other:

        def moved(*_):
            raise Refuse(307, "moved", [("Location", f"{other.url}/chat/completions")])

        server.reply = moved
        assert ask(HELLO, api_key_env="MY_KEY", base_url=f"{server.url}?api-version=1")[0].text == "ok"
    assert ["secret" in str(headers) for _, headers in (*server.calls, *other.calls)] == [True, False]


def test_a_key_that_was_pasted_wrongly_is_not_quoted(ask, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret…\nmore")
    with pytest.raises(CalibrantError, match="MY_KEY has a character") as raised:
        ask(HELLO, api_key_env="MY_KEY")
    assert "secret" not in str(raised.value)


def test_the_openai_account_is_named_to_openai_alone(ask, server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-1")
    ask(HELLO)
    monkeypatch.setattr("calibrant.engines.connection.OPENAI_HOSTS", ".127.0.0.1")
    ask(HELLO, revision="as if at OpenAI")
    sent = [(headers.get("OpenAI-Organization"), headers.get("OpenAI-Project")) for _, headers in server.calls]
    assert sent == [(None, None), ("org-1", "project-1")]
