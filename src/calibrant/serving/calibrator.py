"""The public `Calibrator` and `load`, for use in a service. Nothing here loads Dagster or Ray."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.urls import is_url
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.champion import find_champion
from calibrant.calibration.erasing import with_text, without_text
from calibrant.calibration.inputs import SAMPLE_TEXT
from calibrant.calibration.migrations import restore_version
from calibrant.calibration.new_rows import NewRows, all_examples, read_sheet_for
from calibrant.calibration.predictor import Predictor, Roles
from calibrant.calibration.saved import ARRAYS, MANIFEST, save
from calibrant.cascades.cascade import Cascade
from calibrant.cascades.tables import CASCADE_VERSIONS
from calibrant.config import Hedging
from calibrant.config.project import find_warehouse
from calibrant.datasets.frames import as_sheet
from calibrant.engines.encoder import Encoder
from calibrant.engines.protocol import Cache
from calibrant.errors import CalibrantError, suggest
from calibrant.hedging.tables import HEDGE_LEXICON, HEDGED_SCHEMA
from calibrant.store.publishing import Publication
from calibrant.store.warehouse import FORMAT_FILE, DamagedFileError, Warehouse
from calibrant.tables import CALIBRATORS, METRICS

if TYPE_CHECKING:
    from calibrant.serving.gateway.asking import Asker

METRICS_FILE, LEXICON_FILE = "metrics.parquet", "hedge_lexicon.parquet"
SAVED_FILES = (MANIFEST, ARRAYS, METRICS_FILE, LEXICON_FILE)


class Calibrator:
    """One fitted version. Get it from `calibrant.fit` or `calibrant.load`."""

    def __init__(
        self,
        fitted: CalibratorVersion,
        lexicon: pl.DataFrame | None = None,
        metrics: pl.DataFrame | None = None,
        warnings: Sequence[str] = (),
        add_text: Callable[[CalibratorVersion], CalibratorVersion] | None = None,
    ) -> None:
        self._fitted = fitted
        self._add_text = add_text
        self._lexicon = lexicon
        self._metrics = METRICS.empty() if metrics is None else metrics.filter(version=fitted.version)
        self._warnings = warnings
        self._predictor = Predictor(fitted)
        self._predictor.load_models()

    @property
    def version(self) -> int:
        return self._fitted.version

    @property
    def required_inputs(self) -> list[str]:
        """The columns that a row must bring."""
        return self._fitted.inputs.required

    @property
    def optional_inputs(self) -> list[str]:
        """The columns that the calibrator reads if a row has them. They are later additions, and second opinions."""
        return [*self._fitted.inputs.optional, *self._fitted.probability_model.optional_inputs]

    @property
    def metrics(self) -> pl.DataFrame:
        """Its figures and those of each raw score, as in the table `metrics`. On `train` rows they are out of fold."""
        return self._metrics.select("method", "split", "slice", "metric", "value", "low", "high", "n", "reason")

    def save(self, folder: str | os.PathLike[str], with_text: bool = False) -> None:
        """Write it to a new or empty folder, or over a saved calibrator. `calibrant.load(folder)` opens it.

        Only `with_text` does it hold the start of each training question and answer, for `explain` to show.
        """
        target = Path(folder).expanduser().resolve()
        if target.is_file() or (target.exists() and not {path.name for path in target.iterdir()} <= {*SAVED_FILES}):
            raise CalibrantError(f"{folder} holds other files. Give the calibrator a folder of its own.")
        with atomic_write(target) as draft:
            save(self._with_text if with_text else self._without_text(), draft)
            self._metrics.write_parquet(draft / METRICS_FILE)
            if self._lexicon is not None and self._lexicon.height:
                self._lexicon.write_parquet(draft / LEXICON_FILE)

    def predict(self, frame: Any) -> pl.DataFrame:
        """Return `probability`, `decision` and the flags for each row, in order. No language model is called.

        `frame` is a Polars or pandas frame, an Arrow table, a list of dicts or a dict of columns.
        """
        return self._shown(self._scored(frame))

    def explain(self, frame: Any) -> pl.DataFrame:
        """As `predict`, with each row's strongest `signals` and its most `similar` past questions."""
        return self._shown(self._scored(frame, reasons=True), reasons=True)

    def hedge(self, frame: Any) -> pl.DataFrame:
        """As `predict`, with each answer `hedged` in words as sure as its probability, by a template."""
        return self._shown(self._scored(frame, hedged=True), hedged=True)

    def ask(self, prompt: str | Sequence[Mapping[str, Any]], **columns: Any) -> dict[str, Any]:
        """Put a question or a list of chat messages to the model that it was fitted on, with the calls for its scores.

        Return the `answer`, the `version` and the columns of `predict`. `columns` are any others that a row needs.
        """
        return self._asker.ask(prompt, columns)

    def __repr__(self) -> str:
        overall = self._metrics.filter(pl.col("slice").is_null(), method="calibrated").drop_nulls("value")
        shown = overall.filter(pl.col("metric").is_in(["auroc", "ece"])).select("split", "metric", "value")
        figures = "".join(f", {split} {metric.upper()} {value:.3f}" for split, metric, value in shown.iter_rows())
        return f"<Calibrator version {self.version}, {len(self._fitted.training_record.correct):,} labels{figures}>"

    def _repr_html_(self) -> str:
        from calibrant.report.notebook import calibrator_html  # the charting library takes a while to import

        return calibrator_html(self._fitted, self._metrics, self._warnings)

    @property
    def _system(self) -> str | None:
        """The one that a row without a `system` is taken to be from."""
        return next(iter(self._fitted.probability_model.systems), None)

    @cached_property
    def _with_text(self) -> CalibratorVersion:
        return self._add_text(self._fitted) if self._add_text else self._fitted

    @cached_property
    def _explainer(self) -> Predictor:
        return Predictor(self._with_text)

    def _without_text(self) -> CalibratorVersion:
        """An earlier release checked the encoder on a training question, which must go too."""
        inputs = self._fitted.inputs
        if not inputs.own_embeddings:
            sample = SAMPLE_TEXT, Encoder(inputs.encoder).encode([SAMPLE_TEXT])[0]
            inputs = inputs.model_copy(update={"sample_embedding": sample})
        return without_text(self._fitted.model_copy(update={"inputs": inputs}))

    @cached_property
    def _asker(self) -> "Asker":
        from calibrant.serving.gateway.asking import Asker  # it imports this module

        return Asker(self, self._fitted.inputs.named_models)

    def _scored(
        self, frame: Any, roles: Roles | None = None, reasons: bool = False, hedged: bool = False
    ) -> pl.DataFrame:
        """Return all that the predictor gives for the rows. `roles` are the language models that it may call."""
        if not (parts := self._read(frame)):
            return pl.DataFrame(schema=self._schema(reasons, hedged))
        results = (self._explainer if reasons else self._predictor).predict(parts, roles, reasons)
        return self._with_hedges(results, parts) if hedged else results

    def _shown(self, results: pl.DataFrame, reasons: bool = False, hedged: bool = False) -> pl.DataFrame:
        return results.select(*self._schema(reasons, hedged))

    def _schema(self, reasons: bool, hedged: bool) -> dict[str, Any]:
        return self._predictor.results(reasons) | (HEDGED_SCHEMA if hedged else {})

    def _with_hedges(self, results: pl.DataFrame, parts: list[NewRows]) -> pl.DataFrame:
        from calibrant.hedging.lexicon import shipped_lexicon
        from calibrant.hedging.readers import lexicon_reader
        from calibrant.hedging.rewriting import Rewriter, hedge_predictions

        lexicon = shipped_lexicon() if self._lexicon is None or self._lexicon.is_empty() else self._lexicon
        rewriter = Rewriter(
            lexicon, Hedging(people_only=self._fitted.people_only), lexicon_reader(lexicon), editor=None
        )
        return hedge_predictions(results, all_examples(parts), rewriter)

    def _read(self, frame: Any) -> list[NewRows]:
        sheet = as_sheet(frame)
        return read_sheet_for(sheet, self._fitted.inputs) if sheet.rows.height else []


def load(project: str | os.PathLike[str], experiment: str | None = None) -> Any:
    """Load a champion from a project's folder, its warehouse, or the URL that it publishes to.

    It is a `Calibrator` if `experiment` names an experiment, and a `Cascade` if it names a cascade. Without a name,
    load a saved calibrator from its own folder or URL.
    """
    if is_url(os.fspath(project)):
        return _download(Publication(os.fspath(project)), experiment)
    folder = Path(project).expanduser()
    if experiment is not None:
        is_warehouse = (folder / "tables" / CALIBRATORS.name).is_dir()
        warehouse = Warehouse(folder if is_warehouse else find_warehouse(folder))
        if experiment not in warehouse.experiments() and (cascade := open_cascade(warehouse, experiment)):
            return cascade
        return open_champion(warehouse, experiment)
    if not (folder / MANIFEST).is_file():
        raise CalibrantError(f"{folder} is not a saved calibrator. For a project, name the experiment too.")
    return _open_folder(folder)


def _open_folder(folder: Path) -> Calibrator:
    lexicon, metrics = (
        pl.read_parquet((folder / name).read_bytes()) if (folder / name).exists() else None
        for name in (LEXICON_FILE, METRICS_FILE)
    )
    return Calibrator(restore_version(folder), lexicon, metrics)


def open_champion(warehouse: Warehouse, experiment: str) -> Calibrator:
    fitted, metrics = require_champion(warehouse, experiment), None
    with suppress(DamagedFileError):  # a service needs no figures
        metrics = warehouse.read(METRICS, experiment)
    add_text = partial(with_text, warehouse=warehouse, experiment=experiment)
    return Calibrator(fitted, warehouse.read(HEDGE_LEXICON, experiment), metrics, add_text=add_text)


def _download(publication: Publication, experiment: str | None) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        publication.download([FORMAT_FILE], Path(scratch))
        copy, folder = Warehouse(Path(scratch)), "."
        if experiment is not None:
            paths = [copy.path(table, experiment) for table in (CALIBRATORS, HEDGE_LEXICON, METRICS)]
            publication.download([path.relative_to(copy.root).as_posix() for path in paths], copy.root)
            champions = copy.read(CALIBRATORS, experiment).filter(status="champion")
            if champions.is_empty() and (cascade := _download_cascade(publication, experiment, copy)):
                return cascade
            if champions.is_empty():
                raise CalibrantError(
                    f"{publication.url} has no calibrator for {experiment!r}. "
                    "Check the name, and that a run has fitted and published one."
                )
            folder = champions["path"][0]
        names = (MANIFEST, ARRAYS) if experiment else SAVED_FILES
        publication.download([(Path(folder) / name).as_posix() for name in names], copy.root)
        if not (copy.root / folder / MANIFEST).is_file():
            remedy = "Load it again." if experiment else "For a project's URL, name the experiment too."
            raise CalibrantError(f"{publication.url} has no saved calibrator. {remedy}")
        if experiment is None:
            return _open_folder(copy.root)
        lexicon, metrics = (copy.read(table, experiment) for table in (HEDGE_LEXICON, METRICS))
        return Calibrator(restore_version(copy.root / folder), lexicon, metrics)


def _download_cascade(publication: Publication, name: str, copy: Warehouse) -> Cascade | None:
    experiments = publication.experiments()
    publication.download(
        [copy.path(CASCADE_VERSIONS, each).relative_to(copy.root).as_posix() for each in experiments], copy.root
    )
    champion = _newest_champion([copy.read(CASCADE_VERSIONS, each) for each in experiments], name)
    return Cascade(*champion, lambda stage: _download(publication, stage)._fitted) if champion else None


def require_champion(warehouse: Warehouse, experiment: str) -> CalibratorVersion:
    known = warehouse.experiments()
    if experiment not in known:
        raise CalibrantError(f"{warehouse.root} has no results for {experiment!r}. {suggest(experiment, known)}")
    if champion := find_champion(warehouse, warehouse.read(CALIBRATORS, experiment)):
        return champion
    write = warehouse.current(experiment).get(CALIBRATORS.name)
    remedy = write.note if write and write.note else "Run `calibrant run`."
    raise CalibrantError(f"{experiment} has no calibrator yet. {remedy}")


def open_cascade(warehouse: Warehouse, name: str, cache: Cache | None = None) -> Cascade | None:
    """Return a cascade's champion with those of its stages, or None if the warehouse has no such cascade."""
    stored = [warehouse.read(CASCADE_VERSIONS, experiment) for experiment in warehouse.experiments()]
    champion = _newest_champion(stored, name)
    return Cascade(*champion, partial(require_champion, warehouse), cache) if champion else None


def _newest_champion(cascade_versions: Sequence[pl.DataFrame], name: str) -> tuple[int, str] | None:
    """A cascade whose first stage has changed has versions under both."""
    champions = pl.concat([CASCADE_VERSIONS.empty(), *cascade_versions]).filter(cascade_name=name, status="champion")
    return champions.sort("fitted_at").select("version", "saved_policy").row(-1) if champions.height else None
