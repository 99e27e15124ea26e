"""`calibrant methods`: list the confidence methods, with what each needs and costs."""

from rich import box
from rich.table import Table

from calibrant.cli.display import out, print_result, printable
from calibrant.scoring.answering import ANSWER, SAMPLE
from calibrant.scoring.method import Method
from calibrant.scoring.registry import find_methods, method_names
from calibrant.scoring.trained import HIDDEN_STATE

HEADERS = ["Method", "Score", "Further calls", "Needs"]
SHARING = "Methods that name the same call share it. A recorded score_<method> column stands in for any of them."


def print_methods() -> None:
    table = Table(*HEADERS, box=box.SIMPLE_HEAD, show_edge=False)
    table.columns[0].no_wrap = True
    for method in find_methods(method_names()):
        table.add_row(*(printable(cell.replace("`", "")) for cell in describe(method)))
    out.print(table)
    print_result(SHARING)


def describe(method: Method) -> list[str]:
    """Return the method's row of the table, in Markdown."""
    if method.trained_separately:
        return [f"`{method.name}`", method.description, "up to two `doubt`", "a local model; labels to train on"]
    return [f"`{method.name}`", method.description, _further_calls(method), _needs(method)]


def _further_calls(method: Method) -> str:
    calls = [call for call in method.calls if call is not ANSWER]
    if not calls:
        return "none"
    how_many = "one for each" if calls[0] is SAMPLE else "one"
    return f"{how_many} `{calls[0].purpose}`"


def _needs(method: Method) -> str:
    sources = []
    if method.calls:
        sources.append("a local model" if HIDDEN_STATE in method.calls else "a model")
    if method.source:
        sources.append(method.source.described)
    needs = [" or ".join(sources), method.needs]
    if not method.read:
        needs.append("labels to train on")
    return "; ".join(need for need in needs if need)
