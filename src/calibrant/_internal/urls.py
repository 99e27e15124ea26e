"""Reach storage at a URL, such as s3://bucket/logs, through fsspec. Its credentials come from the environment."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from calibrant.errors import CalibrantError, StorageError, first_line

URL = re.compile(r"[A-Za-z][\w+-]+(://|::)")
# A password before the host, a token in the place of a web server's user, or a query such as a presigned URL's.
CREDENTIALS = re.compile(r"(?<=://)[^/@\s]*:[^@\s]*@|(?:(?<=http://)|(?<=https://))[^/@\s]+@|\?[\w-]+=[^\s\"']*")
SECRET_VARIABLE = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING")
MIN_SECRET_CHARS = 6  # a shorter value would also match ordinary words


def is_url(text: str) -> bool:
    return bool(URL.match(text))


def without_credentials(location: str) -> str:
    """Return a path or URL as it is, or raise `ValueError` if it holds credentials, which tables would then store."""
    if is_url(location) and CREDENTIALS.search(location):
        raise ValueError(
            "the URL holds a password, a token or a query. Remove it, and give credentials in the environment, "
            "as with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return location


def open_url(url: str) -> tuple[Any, str]:
    """Return the URL's file system, and its path there."""
    import fsspec

    with reaching(url):
        file_system, path = fsspec.url_to_fs(without_credentials(url))
        file_system.invalidate_cache()  # or a daemon would never see tomorrow's files
    return file_system, path.rstrip("/")


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Turn any failure of the block into a `StorageError`, in which no credentials appear."""
    try:
        yield
    except CalibrantError:
        raise
    except ImportError as error:
        extra = " `pip install 'calibrant[s3]'` installs it." if url.startswith("s3") else ""
        raise StorageError(f"Cannot reach {_hide_secrets(url)}: {first_line(error).rstrip('.')}.{extra}") from None
    except Exception as error:  # each storage's client has exceptions of its own
        cause = _hide_secrets(f"{url}: {type(error).__name__}: {str(error).strip()}").splitlines()[0].rstrip(".: ")
        raise StorageError(f"Cannot reach {cause}. Check the URL, and the credentials in the environment.") from None


def _hide_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if SECRET_VARIABLE.search(name) and len(value) >= MIN_SECRET_CHARS:
            text = text.replace(value, "[secret]")
    return CREDENTIALS.sub("", text)
