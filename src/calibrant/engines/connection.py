"""Post JSON to a server's route for chat completions, over connections that many threads share.

The `openai` client is not used for this. It takes several times the processor time for a call, which then limits the
rate at which a GPU's server can be asked.
"""

import json
import os
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore
import urllib3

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
    def __init__(self, base_url: str, key: str | None, timeout: float, max_in_flight: int) -> None:
        url = urlsplit(base_url)
        self._url = url._replace(path=url.path.rstrip("/").removesuffix(ROUTE) + ROUTE).geturl()
        headers = urllib3.make_headers(accept_encoding=True, user_agent="calibrant")
        headers |= {"Content-Type": "application/json", "Authorization": f"Bearer {key or 'none'}"}
        if f".{url.hostname}".endswith(OPENAI_HOSTS):
            headers |= {header: os.environ[name] for name, header in ACCOUNT_HEADERS.items() if name in os.environ}
        if key and url.query:  # Azure's older addresses, the only ones with a query, want the key under this name
            headers["api-key"] = key
        options: dict[str, Any] = {"headers": headers, "timeout": timeout, "maxsize": max_in_flight}
        if os.environ.keys().isdisjoint({"SSL_CERT_FILE", "SSL_CERT_DIR"}):  # urllib3's own context reads those
            options["ssl_context"] = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxies = getproxies()
        proxy = None if proxy_bypass(url.netloc) else proxies.get(url.scheme) or proxies.get("all")
        self._pool = _through_proxy(proxy, options) if proxy else urllib3.PoolManager(**options)

    def post(self, body: dict[str, Any]) -> urllib3.BaseHTTPResponse:
        """Return the response, whatever its status. Raise urllib3's `HTTPError` if there is none."""
        return self._pool.urlopen("POST", self._url, body=json.dumps(body).encode(), retries=ONLY_REDIRECTS)

    def close(self) -> None:
        self._pool.clear()


def _through_proxy(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
    return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login, **options)
