"""Which column of a file holds which field."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase

from calibrant.config import Dataset, Task
from calibrant.datasets.sheet import plain
from calibrant.errors import CalibrantError, suggest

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
)
ANSWER_FIELDS = ("answer", "completion", "correct", "grade", "reply", "samples", "probabilities")
FIELDS = (*QUESTION_FIELDS, *ANSWER_FIELDS)
VERDICT_FIELDS = ("correct", "gold", "grade")
LABEL_FIELDS = (*VERDICT_FIELDS, "weight", "audited")
SCORE_PREFIX, FEATURE_PREFIX = "score_", "feature_"


@dataclass(frozen=True)
class Layout:
    fields: dict[str, str]  # the header of each field that the file has, scores included
    option_headers: list[str]  # where each option has a column of its own
    ignored: list[str]
    kept: dict[str, str]  # the header of each column that the setting `keep` names
    probability_headers: dict[str, str]  # by label, where each label's probability has a column of its own

    @property
    def has_answers(self) -> bool:
        return bool({"answer", "completion", "probabilities"} & set(self.supplied))

    @property
    def supplied(self) -> list[str]:
        """The fields, those that are spread over several columns included."""
        spread = {"options": self.option_headers, "probabilities": self.probability_headers}
        return [*self.fields, *(field for field, headers in spread.items() if headers)]

    @property
    def scores(self) -> dict[str, str]:
        """The header of each recorded score, by method."""
        return {f.removeprefix(SCORE_PREFIX): h for f, h in self.fields.items() if f.startswith(SCORE_PREFIX)}


def expected_headers(dataset: Dataset) -> set[str]:
    return {*FIELDS, *(plain(header) for header in dataset.columns.values() if header)}


def find_layout(headers: Sequence[str], dataset: Dataset, file: str) -> Layout:
    """Match headers to fields, in any letter case. The dataset's `columns` come first."""
    chosen = {plain(field): header for field, header in dataset.columns.items()}
    fields: dict[str, str] = {}
    for field, wanted in chosen.items():
        if not _is_field(field):
            raise CalibrantError(
                f"{field!r} is not a field. {suggest(field, [*FIELDS, 'score_<name>', 'feature_<name>'])}"
            )
        if wanted and (header := _only(headers, wanted, file)):
            fields[field] = header
    for header in headers:
        field = plain(header)
        if _is_field(field) and field not in fields and chosen.get(field, True) and header not in fields.values():
            fields[field] = _only(headers, field, file) or header
    rest = [header for header in headers if header not in fields.values()]
    options = [] if "options" in fields or "options" in chosen else _option_headers(rest)
    kept = {plain(name): header for name in dataset.keep if (header := _only(headers, name, file))}
    chances = {} if "probabilities" in {*fields, *chosen} else _probability_headers(rest, dataset.task)
    ignored = [header for header in rest if header not in (*options, *kept.values(), *chances.values())]
    return Layout(fields, options, ignored, kept, chances)


def check_layout(layout: Layout, dataset: Dataset, file: str) -> None:
    """Refuse a dataset's file that lacks what a run needs."""
    has = has_headers(layout)
    for field, header in dataset.columns.items():
        if header and plain(field) not in layout.fields and not (dataset.labels and plain(field) in LABEL_FIELDS):
            raise CalibrantError(f"{file} has no column {header!r} to read as {field}. {has}")
    require_question(layout, file)
    recorded = [field for field in layout.supplied if field in ANSWER_FIELDS or field.startswith(SCORE_PREFIX)]
    if recorded and not layout.has_answers:
        raise CalibrantError(
            f"{file} has {recorded[0]} but no column with the model's answer. {has}\n{_remedy('answer', 'HEADER')}"
        )
    if recorded == ["answer"] and "gold" not in layout.fields and not dataset.labels:
        raise CalibrantError(
            f"{file} has answers, but nothing says whether they are right. {has}\n"
            f"If they are the right answers, pass --column gold={layout.fields['answer'].strip()}. "
            "If they are a model's, name their labels with --column correct=HEADER or --labels FILES."
        )
    for name in dataset.scores:
        if name not in layout.scores:
            raise CalibrantError(f"{file} has no column score_{name}, which the setting scores names. {has}")


def require_question(layout: Layout, file: str) -> None:
    if "question" not in layout.fields:
        raise CalibrantError(f"{file} has no question column. {has_headers(layout)}\n{_remedy('question', 'HEADER')}")


def has_headers(layout: Layout) -> str:
    headers = [*layout.fields.values(), *layout.option_headers, *layout.probability_headers.values()]
    headers += [*layout.kept.values(), *layout.ignored]
    return f"It has: {', '.join(header.strip() for header in headers[:30])}."


def _remedy(field: str, header: str) -> str:
    return f"Name it with --column {field}={header}, or in calibrant.yaml with columns: {{{field}: {header}}}."


def _is_field(name: str) -> bool:
    return name in FIELDS or name.startswith((SCORE_PREFIX, FEATURE_PREFIX))


def _only(headers: Sequence[str], wanted: str, file: str) -> str | None:
    matches = [header for header in headers if plain(header) == plain(wanted)]
    if len(matches) > 1:
        raise CalibrantError(f"{file} has {len(matches)} columns called {wanted!r}. Rename or remove one.")
    return matches[0] if matches else None


def _option_headers(headers: Sequence[str]) -> list[str]:
    """Columns such as A, B, C or option_1, option_2."""
    by_name = {plain(header): header for header in headers}
    runs = [[prefix + letter for letter in ascii_lowercase] for prefix in ("option_", "choice_", "")]
    runs += [[f"{prefix}{n}" for n in range(1, 27)] for prefix in ("option_", "choice_", "option", "choice")]
    for run in runs:
        if len(found := list(takewhile(by_name.__contains__, run))) > 1:
            return [by_name[name] for name in found]
    return []


def _probability_headers(headers: Sequence[str], task: Task) -> dict[str, str]:
    """Columns such as p1, p2 or prob_A, prob_B, by label."""
    by_name = {plain(header): header for header in headers}
    own = task.labels or list(task.rubric or [])
    for labels in [own] if own else [["True", "False"], list(ascii_uppercase)]:
        for prefix in ("probability_", "prob_", "p_", "p"):
            found = list(takewhile(by_name.__contains__, (prefix + plain(label) for label in labels)))
            if len(found) >= max(len(own), 2):
                return {label: by_name[name] for label, name in zip(labels, found, strict=False)}
    return {}
