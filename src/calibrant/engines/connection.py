"""Post JSON to a server's route for chat completions, over connections that many threads share.

The `openai` client is not used for this. It takes several times the processor time for a call, which then limits the
rate at which a GPU's server can be asked.
"""

import json
import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore
import urllib3
from urllib3.contrib.socks import SOCKSProxyManager

from calibrant.errors import CalibrantError

ROUTE = "/chat/completions"
# The user's account at OpenAI is no other service's business. Its regional hosts are such as eu.api.openai.com.
OPENAI_HOSTS = ".api.openai.com"
ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}
# Redirects are followed, without the key if they lead to another host. Retries are the engine's job.
ONLY_REDIRECTS = urllib3.Retry(
    total=None,
    connect=False,
    read=False,
    other=0,
    redirect=5,
    respect_retry_after_header=False,
    remove_headers_on_redirect={"authorization", "api-key", *ACCOUNT_HEADERS.values()},
)


class Connection:
    def __init__(self, base_url: str, key: str | None, max_in_flight: int) -> None:
        url = urlsplit(base_url)
        self._url = url._replace(path=url.path.rstrip("/").removesuffix(ROUTE) + ROUTE).geturl()
        headers = urllib3.make_headers(accept_encoding=True, user_agent="calibrant")
        headers |= {"Content-Type": "application/json", "Authorization": f"Bearer {key or 'none'}"}
        if f".{url.hostname}".endswith(OPENAI_HOSTS):
            headers |= {header: os.environ[name] for name, header in ACCOUNT_HEADERS.items() if name in os.environ}
        if key and url.query:  # Azure's older addresses, the only ones with a query, want the key under this name
            headers["api-key"] = key
        options: dict[str, Any] = {"headers": headers, "maxsize": max_in_flight}
        if os.environ.keys().isdisjoint({"SSL_CERT_FILE", "SSL_CERT_DIR"}):  # urllib3's own context reads those
            options["ssl_context"] = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxy = _proxy_for(url)
        self._pool = _through_proxy(proxy, options) if proxy else urllib3.PoolManager(**options)

    def post(self, body: dict[str, Any], timeout: urllib3.Timeout) -> urllib3.BaseHTTPResponse:
        """Return the response, whatever its status. Raise urllib3's `HTTPError` if there is none."""
        data = json.dumps(body).encode()
        return self._pool.urlopen("POST", self._url, body=data, retries=ONLY_REDIRECTS, timeout=timeout)

    def close(self) -> None:
        self._pool.clear()


def _proxy_for(url: SplitResult) -> str | None:
    """Return the proxy that the environment names for this address, or None if it has none or exempts the host."""
    proxies = getproxies()
    # The standard library compares NO_PROXY's entries as text, and so misses ::1 and ranges such as 10.0.0.0/8.
    for exempt in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(url.hostname or "") in ip_network(exempt.strip(), strict=False):
                return None
    return None if proxy_bypass(url.netloc) else proxies.get(url.scheme) or proxies.get("all")


def _through_proxy(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    """Return a pool of connections through an HTTP or SOCKS proxy."""
    proxy = proxy.replace("socks://", "socks5://")  # as GNOME's settings write it
    try:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        address = url._replace(auth=None).url
        if address.startswith("socks"):
            user, _, password = (url.auth or "").partition(":")
            return SOCKSProxyManager(address, unquote(user) or None, unquote(password) or None, **options)
        login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
        return urllib3.ProxyManager(address, proxy_headers=login, **options)
    except ValueError:  # its message may quote the password
        raise CalibrantError(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
            "Write it as http://HOST:PORT or socks5://HOST:PORT, or name the server in NO_PROXY."
        ) from None
