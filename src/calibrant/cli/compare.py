"""`calibrant compare`: say whether one experiment is right more often than another, on the same questions."""

import json

from rich import box
from rich.table import Table
from rich.text import Text

from calibrant.cli.display import out, print_result
from calibrant.comparing.difference import compare as compare_pairs
from calibrant.comparing.pairs import read_pairs, read_review_labels, with_review_labels
from calibrant.comparing.wording import describe_comparison, points
from calibrant.config.project import Project
from calibrant.store.warehouse import Warehouse


def compare(project: Project, names: tuple[str, str], as_json: bool) -> None:
    pairs = read_pairs(Warehouse(project.warehouse_path), names)
    comparison = compare_pairs(with_review_labels(pairs, read_review_labels(project.root, names)))
    sentences = describe_comparison(comparison, names)
    if as_json:
        categories = {name: each._asdict() for name, each in comparison.categories.items()}
        counts = {"carried_over": comparison.carried_over, "left_out": comparison.left_out}
        print(
            json.dumps(
                {**comparison.whole._asdict(), **counts, "categories": categories, "summary": " ".join(sentences)}
            )
        )
        return
    print_result(sentences[0], "bold")
    print_result("\n".join(sentences[1:]))
    if comparison.categories and comparison.whole.difference is not None:
        table = Table("category", "questions", "differ", "labelled", "points", "95% interval", box=box.SIMPLE_HEAD)
        for name, each in comparison.categories.items():
            counts_shown = (f"{count:,}" for count in (each.n, each.differing, each.labels))
            table.add_row(
                Text(name), *counts_shown, points(each.difference), f"{points(each.low)} to {points(each.high)}"
            )
        out.print(table)
