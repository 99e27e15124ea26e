"""How to reach a hosted model: its route for chat completions, its key and headers, and any proxy on the way."""

import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore

from calibrant.config import Model
from calibrant.errors import CalibrantError

ROUTE = "/chat/completions"
# The user's account at OpenAI is no other service's business. Its regional hosts are such as eu.api.openai.com.
OPENAI_HOSTS = ".api.openai.com"
ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}
BAD_PROXY = (
    "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
    "Write it as http://HOST:PORT or socks5://HOST:PORT, or name the server in NO_PROXY."
)


class Address:
    def __init__(self, model: Model) -> None:
        url = urlsplit(model.base_url or "")
        self.url = url._replace(path=url.path.rstrip("/").removesuffix(ROUTE) + ROUTE).geturl()
        self.key = _read_key(model)
        self.headers = {
            "User-Agent": "calibrant",
            "Content-Type": "application/json",
            "Authorization": f"Bearer {self.key or 'none'}",
        }
        if f".{url.hostname}".endswith(OPENAI_HOSTS):
            self.headers |= {header: os.environ[name] for name, header in ACCOUNT_HEADERS.items() if name in os.environ}
        if self.key and url.query:  # Azure's older addresses, the only ones with a query, want the key under this name
            self.headers["api-key"] = self.key
        self.proxy = _proxy_for(url)
        if self.proxy:
            self.proxy = self.proxy.replace("socks://", "socks5://")  # as GNOME's settings write it
            self.proxy = self.proxy if "://" in self.proxy else f"http://{self.proxy}"


def tls_context() -> ssl.SSLContext | None:
    """Return a context that trusts the system's certificates, or None if the environment names others."""
    if os.environ.keys().isdisjoint({"SSL_CERT_FILE", "SSL_CERT_DIR"}):
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return None


def _read_key(model: Model) -> str | None:
    key = os.environ.get(model.api_key_env, "").strip() if model.api_key_env else None
    if key == "":
        raise CalibrantError(f"{model.api_key_env} is not set. Export the key for {model.base_url} in it.")
    if key and not (key.isascii() and key.isprintable()):
        raise CalibrantError(f"{model.api_key_env} has a character that no key has. Copy the key again.")
    return key


def _proxy_for(url: SplitResult) -> str | None:
    """Return the proxy that the environment names for this address, or None if it has none or exempts the host."""
    proxies = getproxies()
    # The standard library compares NO_PROXY's entries as text, and so misses ::1 and ranges such as 10.0.0.0/8.
    for exempt in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(url.hostname or "") in ip_network(exempt.strip(), strict=False):
                return None
    return None if proxy_bypass(url.netloc) else proxies.get(url.scheme) or proxies.get("all")
