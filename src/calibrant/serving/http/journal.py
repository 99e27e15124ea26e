"""Log what a server scores, and the labels that it is sent, in the files that the dataset reads.

Whatever is acknowledged, the night must take in. So everything is first read as the night will read it.
"""

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import uuid4

import polars as pl

from calibrant._internal.hashing import digest
from calibrant.answers.kinds import KINDS_WITH_CLAIMS, reads
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.new_rows import alike
from calibrant.config.project import Project
from calibrant.datasets.cells import Cells
from calibrant.datasets.fields import read_labels
from calibrant.datasets.files import refuse_long_cells
from calibrant.datasets.forgotten import read_forgotten
from calibrant.datasets.frames import as_sheet
from calibrant.datasets.identity import FILE_SEPARATOR
from calibrant.datasets.layout import CLAIM_FIELDS, CORRECTNESS_FIELDS, LABEL_FIELDS, MESSAGES, find_layout
from calibrant.datasets.reading import FIELDS_UNUSED_BY_PREDICTION, read_new_rows
from calibrant.datasets.rejections import STRICT
from calibrant.datasets.served import LABELS, ServedFolder
from calibrant.datasets.sheet import FILE, ROW, BadRowsError, Sheet, refuse_rows
from calibrant.datasets.sources import name_of
from calibrant.datasets.tasks import assign_tasks
from calibrant.serving.http.known_rows import LoggedRows, StoredRows
from calibrant.tables import EXAMPLES, TEXT

Rows = list[dict[str, Any]]

UNNAMED_REVIEWER = "feedback"  # with a name, a later label of a row corrects an earlier one of the same day
CONTENT = ("question", "recorded_answer")  # rows with one id are the same row if they agree in these
KNOWN_COLUMNS = ("example_id", *CONTENT, "kind", "options", "labels", MESSAGES)
UNKNOWN_ID = "This id is unknown. The label is kept, and counts only once a row with that id is logged."


class IdInUseError(BadRowsError):
    """A row has the id of another, or of one that was forgotten."""


class _Entry(NamedTuple):
    """Rows that go to one file."""

    file: str
    logged: pl.DataFrame  # with ROW
    ids: pl.DataFrame  # each row's FILE, ROW, `id` and CONTENT, and whether the id `is_given` by the client


class Journal:
    """One dataset's served rows and feedback. A write returns only once it is on the disk."""

    def __init__(self, project: Project, name: str) -> None:
        self._root, self._name = project.root, name
        self._dataset = project.settings.datasets[name]
        self._folder = ServedFolder.of(project.root, self._dataset)
        self._logged = LoggedRows(self._folder)
        self._stored = StoredRows(project.warehouse_path, name)

    def log(self, rows: Rows, inputs: Inputs, system: str | None) -> list[str]:
        """Log the columns that the dataset reads, and return each row's id: its own, or else a new one.

        A row that is logged already, under the same id, is not logged again. `system` fills in for a missing one.
        """
        as_fitted = self._dataset.model_copy(update={"task": inputs.dataset.task})  # which tells a run from a chat
        entries = [self._prepare(sheet, inputs, system) for sheet in alike(as_sheet(rows), as_fitted)]
        ids = pl.concat(entry.ids.with_columns(log=pl.lit(self._prefix(entry.file))) for entry in entries).sort(ROW)
        with self._folder.lock():
            new_rows = self._without_known(ids, inputs)[ROW].implode()
            for entry in entries:
                if (new := entry.logged.filter(pl.col(ROW).is_in(new_rows))).height:
                    self._folder.append(entry.file, new.drop(ROW).write_ndjson())
        return ids.select(pl.when("is_given").then("id").otherwise(pl.col("log") + pl.col("id"))).to_series().to_list()

    def add_labels(self, rows: Rows, inputs: Inputs) -> Rows:
        """Log the labels, and return each one's id, with a `warning` if no row has it."""
        labels = [{key: row[key] for key in ("id", *LABEL_FIELDS) if row.get(key) is not None} for row in rows]
        sheet = as_sheet([{"id": None, **label} for label in labels])
        ids = Cells(sheet.rows, "id").text().alias("id")
        refuse_rows(sheet.rows, ids.is_null(), "id is missing. Give the one that predict returned.")
        is_empty = pl.Series([label.keys().isdisjoint(CORRECTNESS_FIELDS) for label in labels])
        refuse_rows(sheet.rows, is_empty, f"correct is missing. Give one of {', '.join(CORRECTNESS_FIELDS)}.")

        given = sheet.rows.select(FILE, ROW, ids)
        with self._folder.lock():
            self._refuse_forgotten(given)
            known = given.join(self._find(ids, inputs), on="id", how="left", maintain_order="left")
            self._check_labels(sheet, known, inputs)
            lines = [
                json.dumps({"reviewer": UNNAMED_REVIEWER, **label, "id": example_id or own_id}) + "\n"
                for label, (own_id, example_id) in zip(labels, known["id", "example_id"].rows(), strict=True)
            ]
            self._folder.append(f"{LABELS}/{datetime.now(UTC):%Y-%m-%d}.jsonl", "".join(lines))
        return [
            {"id": label["id"]} | ({} if example_id else {"warning": UNKNOWN_ID})
            for label, example_id in zip(labels, known["example_id"], strict=True)
        ]

    def _prepare(self, sheet: Sheet, inputs: Inputs, system: str | None) -> _Entry:
        dataset, now = self._dataset, datetime.now(UTC)
        layout = find_layout(sheet.headers, dataset, sheet.name)
        # The night would make the whole dataset one of embeddings, or of long answers, for one row that has them.
        unused = FIELDS_UNUSED_BY_PREDICTION - {"cost"}
        unused |= set() if inputs.own_embeddings else {"embedding"}
        unused |= set() if inputs.dataset.task.kind in KINDS_WITH_CLAIMS else {"claims"}
        unused |= set() if reads(inputs.kind, MESSAGES) else {MESSAGES}
        fields = [header for field, header in layout.fields.items() if field not in unused]
        headers = [*fields, *layout.option_headers, *layout.probability_headers.values(), *layout.kept.values()]
        used = Sheet(sheet.name, sheet.rows.select(FILE, ROW, *dict.fromkeys(headers)))
        refuse_long_cells(used, STRICT)
        examples, _fields = read_new_rows(used, dataset, inputs.implied_task)

        id_header = layout.fields.get("id", "id")
        own_ids = (
            Cells(sheet.rows, id_header).text()
            if id_header in sheet.headers
            else pl.Series(dtype=TEXT).clear(examples.height)
        )
        ids = own_ids.fill_null(pl.Series([uuid4().hex for _ in own_ids])).alias("id")
        logged = used.rows.drop(FILE).with_columns(ids, timestamp=pl.lit(now.isoformat()))
        if system and (header := dataset.columns.get("system")):
            header = layout.fields.get("system", header)
            logged = logged.with_columns(
                pl.coalesce(logged.get_column(header, default=None), pl.lit(system)).alias(header)
            )
        # Rows with other columns go to another file, since a column that a file has is one that all its rows have.
        file = f"{now:%Y-%m-%d}-{digest(sorted(logged.drop(ROW).columns))[:6]}.jsonl"
        described = used.rows.select(FILE, ROW, ids, *examples.select(CONTENT), is_given=own_ids.is_not_null())
        return _Entry(file, logged, described)

    def _without_known(self, rows: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
        """Return the rows that are yet to be logged. Raise for one whose id another row has."""
        given = rows.filter("is_given")
        if given.is_empty():
            return rows
        self._refuse_forgotten(given)
        known = self._find(given["id"], inputs).select("id", *CONTENT)
        firsts = pl.concat([known, given.select(known.columns)]).unique("id", keep="first")
        if (others := given.join(firsts, on=known.columns, how="anti", maintain_order="left")).height:
            problem = "the id {} belongs to another question or answer. Give each answer its own, or leave id out."
            raise IdInUseError(others, problem, pl.col("id"))
        return rows.filter(pl.col("id").is_first_distinct()).join(known, on="id", how="anti")

    def _refuse_forgotten(self, rows: pl.DataFrame) -> None:
        forgotten = read_forgotten(self._root, self._name)
        ids = pl.concat([forgotten["example_id"], forgotten["local_id"]])
        if (refused := rows.filter(pl.col("id").is_in(ids.implode()))).height:
            raise IdInUseError(refused, "the id {} has been forgotten, so nothing is kept under it.", pl.col("id"))

    def _find(self, ids: pl.Series, inputs: Inputs) -> pl.DataFrame:
        """Return the `KNOWN_COLUMNS` of the row that each `id` names, if there is one."""
        found = [self._stored.find(ids, KNOWN_COLUMNS).with_columns(id="example_id")]
        # With `ids: per_file`, a served row goes by its own id and by its whole one.
        own_ids = ids.str.replace(f"^.*?\\.jsonl{FILE_SEPARATOR}", "") if self._dataset.ids == "per_file" else ids
        logged = list(self._logged.find(own_ids))
        for sheet in as_sheet([record for _, record in logged]).split_by_keys() if logged else ():
            examples, _fields = read_new_rows(sheet, self._dataset, inputs.implied_task)
            prefixes = pl.Series([self._prefix(logged[row - 1][0].name) for row in sheet.rows[ROW]])
            examples = examples.with_columns(example_id=prefixes + sheet.rows["id"]).select(KNOWN_COLUMNS)
            found += [examples.with_columns(id="example_id"), examples.with_columns(sheet.rows["id"])]
        return pl.concat(found).unique("id", keep="first")

    def _prefix(self, file: str) -> str:
        """Return what the night puts before the ids in one of our files."""
        is_per_file = self._dataset.ids == "per_file"
        return name_of(self._folder.path / file, self._root) + FILE_SEPARATOR if is_per_file else ""

    def _check_labels(self, sheet: Sheet, known: pl.DataFrame, inputs: Inputs) -> None:
        """Raise for a label that does not suit the task, or its row. `known` has a line for each."""
        has_claims = known["kind"].is_in(KINDS_WITH_CLAIMS).fill_null(False) | (inputs.kind in KINDS_WITH_CLAIMS)
        for field in set(CLAIM_FIELDS).intersection(sheet.headers):
            is_misplaced = sheet.rows[field].is_not_null() & ~has_claims
            refuse_rows(sheet.rows, is_misplaced, f"{field} is for long answers. Give correct.")
        if self._dataset.ids == "per_file":
            is_vague = pl.col("example_id").is_null() & ~pl.col("id").str.contains(FILE_SEPARATOR, literal=True)
            refuse_rows(known, is_vague, "the id {} is unknown. With ids: per_file, give it as FILE:ID.", pl.col("id"))

        refuse_long_cells(sheet, STRICT)
        dataset = self._dataset.for_feedback().model_copy(update={"task": inputs.dataset.task})
        layout = find_layout(sheet.headers, dataset, sheet.name)
        labels = read_labels(sheet, layout, dataset, has_options="options" in inputs.fields)
        if "gold" in labels:
            rows = known.with_columns(gold=labels["gold"]).drop_nulls("example_id")
            assign_tasks(EXAMPLES.conform(rows).hstack(rows.select(FILE, ROW)), dataset.task, inputs.implied_task)
