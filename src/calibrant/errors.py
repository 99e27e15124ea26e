"""The exceptions that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class CalibrantError(Exception):
    """A problem that the user can put right. The message names the cause and the remedy."""


class SettingsError(CalibrantError):
    """A mistake in the settings. The message is for those who wrote them in a project's file."""

    def __init__(self, file: str, key: str, problem: str) -> None:
        super().__init__(f"{file}, {key}: {problem}" if key else f"{file}: {problem}")
        self.key, self.problem = key, problem


class StorageError(CalibrantError):
    """A URL cannot be reached. That says nothing about the files there, so none is set aside for it."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest known word, or else lists them all."""
    choices = list(known)
    if nearest := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none yet."


def first_line(error: BaseException) -> str:
    """Return the start of another library's error, short enough to quote in ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


def set_columns(**headers: str) -> str:
    """Return how to give fields their headers, in words that hold for a command, a project and Python alike."""
    flags = " ".join(f"--column {field}={header}" for field, header in headers.items())
    setting = ", ".join(f"{field}: {header or 'null'}" for field, header in headers.items())
    return f"the setting columns: {{{setting}}} ({flags})"
