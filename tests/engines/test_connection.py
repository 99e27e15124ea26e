"""TLS, proxies and redirects, between servers on loopback."""

import ssl
import subprocess
from urllib.parse import urlsplit

import pytest

from calibrant.engines.address import _proxy_for
from calibrant.engines.protocol import Request
from calibrant.errors import CalibrantError
from support.server import Handler, Refuse, Server, running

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


class SocksHandler(Handler):
    """Shakes hands as a SOCKS5 proxy that wants a login, and then answers in the server's place."""

    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1), counted()  # the version, and the ways to log in
        self.wfile.write(b"\x05\x02")
        self.rfile.read(1)
        self.server.login = counted(), counted()
        self.wfile.write(b"\x01\x00")
        self.server.target_port = int.from_bytes(self.rfile.read(10)[-2:])
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        super().handle()


@pytest.fixture
def only_proxy(monkeypatch):
    """Sets ALL_PROXY and NO_PROXY, whatever proxies this machine has."""
    proxies = {}
    monkeypatch.setattr("calibrant.engines.address.getproxies", lambda: proxies)
    monkeypatch.setattr("urllib.request.getproxies_environment", lambda: proxies)
    return proxies.update


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_is_used(ask, server, only_proxy, scheme):
    with running(Server()) as proxy:
        proxy.RequestHandlerClass = SocksHandler
        only_proxy(all=f"{scheme}://ann:se%40cret@127.0.0.1:{proxy.server_port}")
        assert ask(HELLO)[0].text == "ok"
    assert (proxy.login, proxy.target_port, server.calls) == ((b"ann", b"se@cret"), server.server_port, [])


@pytest.mark.parametrize("proxy", ["ftp://ann:secret@127.0.0.1:1", "socks9://ann:secret@127.0.0.1", "ann:secret@[:1"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(ask, only_proxy, proxy):
    only_proxy(all=proxy)
    with pytest.raises(CalibrantError, match="ALL_PROXY cannot be used") as raised:
        ask(HELLO)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "exempt", "is_direct"),
    [
        ("[::1]:8000", "localhost, ::1", True),
        ("[::1]:8000", "[::1]", True),
        ("[::1]:8000", "127.0.0.1", False),
        ("127.0.0.2", "::1,127.0.0.0/8", True),
        ("127.0.0.2", "::1,127.0.0.1", False),
        ("localhost:8000", "::1,localhost", True),
    ],
)
def test_no_proxy_may_hold_addresses_and_ranges(only_proxy, host, exempt, is_direct):
    only_proxy(all="http://127.0.0.1:1", no=exempt)
    assert (_proxy_for(urlsplit(f"http://{host}/v1")) is None) == is_direct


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
    monkeypatch.setattr("calibrant.engines.address.OPENAI_HOSTS", ".127.0.0.1")
    ask(HELLO, revision="as if at OpenAI")
    sent = [(headers.get("OpenAI-Organization"), headers.get("OpenAI-Project")) for _, headers in server.calls]
    assert sent == [(None, None), ("org-1", "project-1")]
