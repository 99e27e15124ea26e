"""Post JSON to a server's route for chat completions, over connections that many threads share.

The `openai` client is not used for this. It takes several times the processor time for a call, which then limits the
rate at which a GPU's server can be asked.
"""

import json
from collections.abc import Set
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.exceptions import HTTPError, ReadTimeoutError

from calibrant.config import Model
from calibrant.engines.address import ACCOUNT_HEADERS, BAD_PROXY, Address, tls_context
from calibrant.engines.endpoint import Endpoint, Outcome
from calibrant.engines.protocol import TIMED_OUT, Reply, Request
from calibrant.errors import CalibrantError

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
    def __init__(self, model: Model, max_in_flight: int) -> None:
        address = Address(model)
        self._url, self._endpoint = address.url, Endpoint(model, address.key)
        self._connect_timeout = model.timeout
        options: dict[str, Any] = {
            "headers": urllib3.make_headers(accept_encoding=True) | address.headers,
            "maxsize": max_in_flight,
            "ssl_context": tls_context(),
        }
        self._pool = _through_proxy(address.proxy, options) if address.proxy else urllib3.PoolManager(**options)

    def call(self, request: Request, n_samples: int, omitted: Set[str], timeout: float) -> Outcome:
        """Ask for `n_samples` replies to the request without the `omitted` parameters, and wait `timeout` seconds.

        Raise `CalibrantError` for a failure that every other call would meet too, such as a wrong key.
        """
        attempt = self._endpoint.prepare(request, n_samples, omitted)
        if isinstance(attempt, Outcome):
            return attempt
        data, limits = json.dumps(attempt.body).encode(), urllib3.Timeout(connect=self._connect_timeout, read=timeout)
        try:
            response = self._pool.urlopen("POST", self._url, body=data, retries=ONLY_REDIRECTS, timeout=limits)
        except ReadTimeoutError:
            return Outcome([Reply(status="failed", reason=TIMED_OUT)] * n_samples, "slow")
        except HTTPError as error:
            return self._endpoint.unreachable(attempt, error)
        return self._endpoint.read(attempt, response.status, response.data.decode(errors="replace"), response.headers)

    def close(self) -> None:
        self._pool.clear()


def _through_proxy(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    """Return a pool of connections through an HTTP or SOCKS proxy."""
    try:
        url = urllib3.util.parse_url(proxy)
        address = url._replace(auth=None).url
        if address.startswith("socks"):
            user, _, password = (url.auth or "").partition(":")
            return SOCKSProxyManager(address, unquote(user) or None, unquote(password) or None, **options)
        login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
        return urllib3.ProxyManager(address, proxy_headers=login, **options)
    except ValueError:  # its message may quote the password
        raise CalibrantError(BAD_PROXY) from None
