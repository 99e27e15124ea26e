"""`calibrant forget`: erase rows from everything that the project stores."""

from collections.abc import Sequence

from calibrant.cli.display import print_result
from calibrant.config.project import Project
from calibrant.operations.forget import forget


def forget_rows(project: Project, dataset: str, ids: Sequence[str]) -> None:
    erasure = forget(project, dataset, ids)
    print_result(
        f"Erased {erasure.rows:,} rows of {dataset} from its tables, the report, {erasure.versions:,} saved "
        f"calibrators and {erasure.cache_entries:,} cache entries. They will not be read again."
    )
    if erasure.served:
        print_result(f"{erasure.served:,} of them are also gone from the server's logs, with their feedback.")
    if erasure.review_labels:
        print_result(f"{erasure.review_labels:,} labels from `calibrant review` are gone too, with their notes.")
    for adapter in erasure.adapters:
        print_result(f"The adapter {adapter} was trained on them. Train again, and then delete it.", "yellow")
    print_result(
        "Your own log files are untouched. Calibrators that were copied or are loaded in Python must be loaded again."
    )
