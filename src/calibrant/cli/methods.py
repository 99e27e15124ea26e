"""`calibrant methods`."""

from rich import box
from rich.table import Table

from calibrant.cli.display import out, print_result, printable
from calibrant.scoring.answering import ANSWER, SAMPLE
from calibrant.scoring.method import Method
from calibrant.scoring.registry import find_methods, method_names
from calibrant.scoring.trained import HIDDEN_STATE

HEADERS = ["Method", "Score", "Further calls", "Needs"]
SHARING = "Methods that name the same call share it. A recorded score_<method> column stands in for any of them."


def show_methods() -> None:
    table = Table(*HEADERS, box=box.SIMPLE_HEAD, show_edge=False)
    table.columns[0].no_wrap = True
    for method in find_methods(method_names()):
        table.add_row(*(printable(cell.replace("`", "")) for cell in describe(method)))
    out.print(table)
    print_result(SHARING)


def describe(method: Method) -> list[str]:
    if method.apart:
        return [f"`{method.name}`", method.description, "up to two `doubt`", "a local model; labels to train on"]
    call = next((call for call in method.calls if call is not ANSWER), None)
    cost = f"{'one for each' if call is SAMPLE else 'one'} `{call.purpose}`" if call else "none"
    model = "a local model" if HIDDEN_STATE in method.calls else "a model" * bool(method.calls)
    either = " or ".join(filter(None, [model, method.source.described if method.source else ""]))
    needs = [either, method.needs, "" if method.read else "labels to train on"]
    return [f"`{method.name}`", method.description, cost, "; ".join(filter(None, needs))]
