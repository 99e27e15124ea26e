"""Matching a file's headers to fields. A field is a name that we understand, such as `question` or `score_stated`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase

from calibrant.config import Dataset, Task
from calibrant.datasets.sheet import path_root, plain
from calibrant.errors import CalibrantError, set_columns, suggest

QUESTION_FIELDS = (
    "id",
    "question",
    "context",
    "options",
    "gold",
    "split",
    "group",
    "category",
    "timestamp",
    "embedding",
    "weight",
    "audited",
    "reviewer",
    "cost",
)
ANSWER_FIELDS = ("answer", "completion", "correct", "grade", "reply", "samples", "probabilities")
CLAIM_FIELDS = ("claims", "spans")
MESSAGES = "messages"  # a chat, from which `chats.py` makes columns for the CHAT_FIELDS that the rows lack
KIND_FIELDS = (MESSAGES, "tools", "result", "answer_swapped")  # only some kinds of answer read these
FIELDS = (*QUESTION_FIELDS, *ANSWER_FIELDS, *CLAIM_FIELDS)
CHAT_FIELDS = ("question", "context", "answer")
NAMED_ONLY_FIELDS = ("system",)  # fields only if `columns` names them: `system` is often a system prompt
CORRECTNESS_FIELDS = ("correct", "gold", "grade", *CLAIM_FIELDS)  # any one of these can tell whether an answer is right
LABEL_FIELDS = (*CORRECTNESS_FIELDS, "weight", "audited", "reviewer")  # these may come in a separate file of labels
SCORE_PREFIX = "score_"
FEATURE_PREFIX = "feature_"
OPINION_PREFIX = "opinion_"
PROBABILITY_HEADER = re.compile(r"(?i)prob(?:ability)?[_ .](.+)")
MAX_HEADERS_LISTED = 30  # in an error message


@dataclass(frozen=True)
class Layout:
    """What each of a file's columns is used for."""

    fields: dict[str, str]  # the header of each field that the file has, scores and features included
    option_headers: list[str]  # in order, if each option has a column of its own
    ignored: list[str]  # the headers that are not used
    kept: dict[str, str]  # the header of each column that the setting `keep` names
    probability_headers: dict[str, str]  # by label, if each label's probability has a column of its own

    @property
    def has_answers(self) -> bool:
        """Whether the file records a model's answers, so that no model needs to be asked."""
        return any(field in self.supplied for field in ("answer", "completion", "probabilities"))

    @property
    def supplied(self) -> list[str]:
        """The names of the fields that the file has, including those that are spread over several columns."""
        fields = list(self.fields)
        if self.option_headers:
            fields.append("options")
        if self.probability_headers:
            fields.append("probabilities")
        return fields

    @property
    def scores(self) -> dict[str, str]:
        """The header of each recorded score, by the name of its method."""
        return {
            field.removeprefix(SCORE_PREFIX): header
            for field, header in self.fields.items()
            if field.startswith(SCORE_PREFIX)
        }


def expected_headers(dataset: Dataset) -> set[str]:
    """Return the headers that the dataset's files are likely to have, by which their header row is recognised."""
    named = [header for header in (*dataset.columns.values(), *dataset.where) if header]
    return {*FIELDS, *map(plain, named), *(plain(path_root(header)) for header in named)}


def find_layout(headers: Sequence[str], dataset: Dataset, file: str) -> Layout:
    """Match headers to fields, ignoring case and punctuation. `file` is the file's name, for error messages."""
    configured = {plain(field): header for field, header in dataset.columns.items()}
    if dataset.gateway.model:
        configured.setdefault("system", "system")
    fields = _match_fields(headers, configured, file)
    other_headers = [header for header in headers if header not in fields.values()]

    kept = {}
    for name in dataset.keep:
        if header := find_header(headers, name, file):
            kept[plain(name)] = header

    # Options and probabilities may be spread over several columns, unless one column is found or configured for them.
    settled_fields = {*fields, *configured}
    option_headers = [] if "options" in settled_fields else _option_headers(other_headers)
    probability_headers = {} if "probabilities" in settled_fields else _probability_headers(other_headers, dataset.task)

    used_headers = {*option_headers, *kept.values(), *probability_headers.values()}
    used_headers |= {*dataset.where, *map(path_root, (*fields.values(), *dataset.where))}
    ignored = [header for header in other_headers if header not in used_headers]
    return Layout(fields, option_headers, ignored, kept, probability_headers)


def check_layout(layout: Layout, dataset: Dataset, file: str) -> None:
    """Raise if a data file lacks a column that a run needs."""
    headers = describe_headers(layout)
    for field, header in dataset.columns.items():
        if header and plain(field) in ("question", "answer", "completion") and plain(field) not in layout.fields:
            raise CalibrantError(f"{file} has no column {header!r} to read as {field}. {headers}")
    if "question" not in layout.fields:
        raise CalibrantError(f"{file} has no question column. {headers}\n{how_to_name('question')}")
    answer_fields = [field for field in layout.supplied if field in ANSWER_FIELDS or field.startswith(SCORE_PREFIX)]
    if answer_fields and not layout.has_answers:
        raise CalibrantError(
            f"{file} has {answer_fields[0]} but no column with the model's answer. {headers}\n{how_to_name('answer')}"
        )


def check_named_columns(layouts: Sequence[Layout], dataset: Dataset) -> None:
    """Raise if a column that the settings name is in none of the data files. Any one file may lack it."""
    fields = {field for layout in layouts for field in layout.fields}
    kept = {name for layout in layouts for name in layout.kept}
    headers = describe_headers(layouts[-1])
    for field, header in dataset.columns.items():
        may_be_in_label_files = bool(dataset.labels) and plain(field) in LABEL_FIELDS
        if header and plain(field) not in fields and not may_be_in_label_files:
            raise CalibrantError(f"{dataset.path} has no column {header!r} to read as {field}. {headers}")
    for name in dataset.scores:
        if SCORE_PREFIX + name not in fields:
            raise CalibrantError(
                f"{dataset.path} has no column score_{name}, which is named in the setting scores. {headers}"
            )
    for name in dataset.keep:
        if plain(name) not in kept:
            raise CalibrantError(f"{dataset.path} has no column {name!r} to keep. {headers}")


def describe_headers(layout: Layout) -> str:
    """Return a sentence that lists the file's headers, for an error about a missing column."""
    headers = [
        *layout.fields.values(),
        *layout.option_headers,
        *layout.probability_headers.values(),
        *layout.kept.values(),
        *layout.ignored,
    ]
    return f"It has: {', '.join(header.strip() for header in headers[:MAX_HEADERS_LISTED])}."


def how_to_name(field: str) -> str:
    return f"Name it with {set_columns(**{field: 'HEADER'})}."


def _is_field(name: str) -> bool:
    return name in (*FIELDS, *KIND_FIELDS) or name.startswith((SCORE_PREFIX, FEATURE_PREFIX, OPINION_PREFIX))


def _match_fields(headers: Sequence[str], configured: dict[str, str | None], file: str) -> dict[str, str]:
    """Return the header of each field: the one in the setting `columns` if the file has it, or else its own name.

    A field that `columns` sets to null is left out.
    """
    fields: dict[str, str] = {}
    for field, configured_header in configured.items():
        if not _is_field(field) and field not in NAMED_ONLY_FIELDS:
            hint = suggest(
                field, [*FIELDS, *KIND_FIELDS, *NAMED_ONLY_FIELDS, "score_<name>", "feature_<name>", "opinion_<name>"]
            )
            raise CalibrantError(f"{field!r} is not a field. {hint}")
        if configured_header and (header := find_header(headers, configured_header, file)):
            fields[field] = header
    # A column that the settings take apart is no run or result as well.
    taken_apart = {plain(path_root(header)) for header in configured.values() if header}.intersection(KIND_FIELDS)
    for header in headers:
        field = plain(header)
        is_turned_off = field in configured and not configured[field]
        is_taken = field in fields or header in fields.values() or field in taken_apart
        if _is_field(field) and not is_turned_off and not is_taken:
            fields[field] = find_header(headers, field, file) or header  # the search refuses a repeated header
    chat = configured.get(MESSAGES, MESSAGES)
    for field in CHAT_FIELDS:
        if chat and field not in fields and (header := find_header(headers, f"{chat}.{field}", file)):
            fields[field] = header
    return fields


def find_header(headers: Sequence[str], name: str, file: str) -> str | None:
    """Return the header that equals `name`, ignoring case and punctuation, or None. Raise if there are several."""
    matches = [header for header in headers if plain(header) == plain(name)]
    if len(matches) > 1:
        raise CalibrantError(f"{file} has {len(matches)} columns called {name!r}. Rename or remove one.")
    return matches[0] if matches else None


def _option_headers(headers: Sequence[str]) -> list[str]:
    """Return the headers of a series of two or more option columns, such as A, B, C or option_1, option_2."""
    header_by_name = {plain(header): header for header in headers}
    numbers = range(1, len(ascii_lowercase) + 1)
    lettered = [[prefix + letter for letter in ascii_lowercase] for prefix in ("option_", "choice_", "")]
    numbered = [[f"{prefix}{number}" for number in numbers] for prefix in ("option_", "choice_", "option", "choice")]
    for names in lettered + numbered:
        series = _leading_headers(names, header_by_name)
        if len(series) >= 2:
            return series
    return []


def _probability_headers(headers: Sequence[str], task: Task) -> dict[str, str]:
    """Return the headers of a series of probability columns, such as p1, p2 or prob_A, prob_B, by label.

    If the task declares labels, each needs a column. Otherwise the labels are True and False, letters from A, or
    whatever follows `prob_`.
    """
    header_by_name = {plain(header): header for header in headers}
    label_sets = [task.declared_labels] if task.declared_labels else [["True", "False"], list(ascii_uppercase)]
    min_columns = max(len(task.declared_labels), 2)
    named = {found[1]: header for header in headers if (found := PROBABILITY_HEADER.fullmatch(header.strip()))}
    if len(named) > len(label_sets[0]) and not task.declared_labels:  # true, false and some third label
        label_sets.pop(0)
    for labels in label_sets:
        for prefix in ("probability_", "prob_", "p_", "p"):
            series = _leading_headers((prefix + plain(label) for label in labels), header_by_name)
            if len(series) >= min_columns:
                return dict(zip(labels, series, strict=False))
    return named if len(named) >= min_columns and not task.declared_labels else {}


def _leading_headers(names: Iterable[str], header_by_name: dict[str, str]) -> list[str]:
    """Return the header for each name in turn, stopping at the first name that the file lacks."""
    headers = []
    for name in names:
        if name not in header_by_name:
            break
        headers.append(header_by_name[name])
    return headers
