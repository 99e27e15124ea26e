"""A project's side of RALC: its raters, editor and lexicon, put to work on an experiment's answers."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from calibrant import tables
from calibrant.calibration.rows import HELD, MIN_LABELS, TRAINING
from calibrant.config import Model, Task
from calibrant.config.project import Project
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import Ask
from calibrant.errors import CalibrantError, suggest
from calibrant.hedging.betas import with_mean
from calibrant.hedging.lexicon import OWN_RATER, all_hedges, fit_lexicon, shipped_lexicon
from calibrant.hedging.own_hedges import read_own_hedges
from calibrant.hedging.phrases import as_assertion
from calibrant.hedging.readers import Ensemble, lexicon_reader
from calibrant.hedging.rewriting import Rewriter
from calibrant.hedging.signals import Scaling, borrow_concentration, fit_platt, from_samples, scale
from calibrant.scoring.meanings import Meanings
from calibrant.scoring.method import MethodInputs
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ANSWER_KEY, TEXT

CALIBRATED = "calibrated"
LACKS = {
    CALIBRATED: "a calibrator, which takes 30 labelled training answers",
    "linguistic": "a rater that gives a number",
    "semantic": "samples: add semantic_entropy to methods",
    "token": "samples with log-probabilities: add semantic_entropy to methods",
}


@dataclass
class Wording:
    project: Project
    model_pool: ModelPool

    def rate_hedges(self) -> pl.DataFrame:
        """The rows of `hedge_ratings`."""
        settings, own = self.project.settings.hedging, self._own_hedges()
        readers = own.drop_nulls("rating").with_columns(
            rater=pl.lit(OWN_RATER), sample=pl.int_range(pl.len()).over("hedge")
        )
        hedges = all_hedges(own)
        if settings.lexicon == "shipped":
            unrated = pl.col("alpha").is_null() & ~pl.col("hedge").is_in(readers["hedge"].implode())
            hedges = hedges.filter(unrated | pl.col("source").eq_missing("people"))
        ratings = pl.concat(
            map(tables.HEDGE_RATINGS.conform, (readers, self._ensemble.rate_hedges(hedges, settings.sentences)))
        )
        return ratings.update(shipped_lexicon().filter(source="people").select("hedge", people_mean="mean"), on="hedge")

    def fit_lexicon(self, ratings: pl.DataFrame) -> tuple[pl.DataFrame, str | None]:
        """The rows of `hedge_lexicon`, and what was left out."""
        hedges = all_hedges(self._own_hedges())
        lexicon = fit_lexicon(hedges, ratings, self.project.settings.hedging.lexicon == "raters")
        unrated = ", ".join(hedges.join(lexicon, on="hedge", how="anti")["hedge"].sort())
        return lexicon, f"Left out of the lexicon until they have a rating or a rater: {unrated}." if unrated else None

    def measure(self, experiment: Experiment, inputs: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
        """The rows of `betas`, from its input tables."""
        settings, answers = self.project.settings.hedging, inputs["answers"].join(inputs["examples"], on="example_id")
        models = (
            self.model_pool.encoder(self.project.settings.encoder),
            self.model_pool.nli_model(self.project.settings.nli),
        )
        evidence = MethodInputs(
            answers.drop_nulls("answer").sort(ANSWER_KEY), inputs["generations"], tables.LABEL_SCORES.empty(), *models
        )
        scores = _probabilities(inputs)
        found = {name: self._signal(name, evidence, scores) for name in (settings.signal, *settings.compare)}
        if not found[settings.signal]["alpha"].count():
            raise CalibrantError(
                f"There is no {settings.signal} confidence to word. It needs {LACKS.get(settings.signal, 'scores')}."
            )
        lenders = [found[name] for name in ("semantic", "linguistic") if name in found]
        if CALIBRATED in found and lenders:
            found[CALIBRATED] = borrow_concentration(found[CALIBRATED], lenders[0])
        rows, held = answers.drop("reason"), inputs["arrivals"].filter(HELD)
        return pl.concat(
            _scaled(experiment, name, rows.join(betas, on=ANSWER_KEY, how="left"), held)
            for name, betas in found.items()
        )

    def rewrite(
        self, answers: pl.DataFrame, betas: pl.DataFrame, lexicon: pl.DataFrame, task: Task | None = None
    ) -> pl.DataFrame:
        """The rows of `rewrites`. `answers` are each beside their example's columns."""
        settings = self.project.settings.hedging
        targets = betas.filter(signal=settings.signal).select(*ANSWER_KEY, alpha="scaled_alpha", beta="scaled_beta")
        rows = answers.join(targets, on=ANSWER_KEY, how="left").sort(ANSWER_KEY)
        rewriter = self.rewriter(lexicon, task)
        known = {"signal": pl.lit(settings.signal), "reader": pl.lit("raters" if settings.raters else "lexicon")}
        parts = (rewriter.rewrite(rows, strategy).with_columns(**known) for strategy in settings.chosen_strategies)
        return pl.concat(map(tables.REWRITES.conform, parts))

    def rewriter(self, lexicon: pl.DataFrame, task: Task | None = None) -> Rewriter:
        settings = self.project.settings.hedging
        reader = self._ensemble.read if settings.raters else lexicon_reader(lexicon)
        return Rewriter(lexicon, settings, reader, self._ask(settings.editor) if settings.editor else None, task)

    def _signal(self, name: str, evidence: MethodInputs, scores: pl.DataFrame) -> pl.DataFrame:
        if name in ("semantic", "token"):
            return from_samples(evidence.once(Meanings), name)
        if name == "linguistic":
            # The whole reply has the tone, where there is one.
            rows = evidence.answers.filter(pl.col("answer") != "")
            texts = rows["recorded_reply"].fill_null(pl.Series([*map(as_assertion, rows["answer"])], dtype=TEXT))
            return rows.select(ANSWER_KEY).hstack(self._ensemble.read(pl.DataFrame({"text": texts})))
        if name not in (known := dict.fromkeys([*LACKS, *scores["method"].unique().sort()])):
            raise CalibrantError(
                f"hedging: there is no signal {name!r} that gives probabilities. {suggest(name, known)}"
            )
        return scores.filter(method=name).select(*ANSWER_KEY, **with_mean(pl.col("answer_score")))

    def _own_hedges(self) -> pl.DataFrame:
        return read_own_hedges(self.project.root, self.project.settings.hedging.hedges)

    @property
    def _ensemble(self) -> Ensemble:
        settings, raters = self.project.settings.hedging, dict[str, Ask]()
        for place, rater in enumerate(settings.raters, 1):
            name = rater if isinstance(rater, str) else rater.model
            raters[f"{name} ({place})" if name in raters else name] = self._ask(rater)
        return Ensemble(raters, settings.ratings)

    def _ask(self, model: Model | str) -> Ask:
        return self.model_pool.client(self.project.settings.resolve_model(model)).ask


def _probabilities(inputs: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    raw = pl.concat(inputs[name] for name in ("scores", "trained_scores", "doubt_scores")).filter("is_probability")
    calibrated = inputs["confidences"].select(*ANSWER_KEY, method=pl.lit(CALIBRATED), answer_score="probability")
    return calibrated.vstack(raw.select(calibrated.columns))


def borrowed_scalings(experiment: Experiment) -> dict[str, list[float]]:
    """By signal, the slope and intercept of the experiment that `platt_from` names."""
    source = experiment.dataset.platt_from or experiment.name
    betas = Warehouse(experiment.project.warehouse_path).scan(tables.BETAS, source).filter(scaled_by=source)
    return {signal: rest for signal, *rest in betas.select("signal", *Scaling._fields).unique().collect().rows()}


def _scaled(experiment: Experiment, signal: str, rows: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    scaling = None
    if experiment.project.settings.hedging.platt and signal != CALIBRATED:
        trusted = rows.filter(TRAINING).join(held, on=ANSWER_KEY, how="anti").sort(ANSWER_KEY)
        scaling = _scaling(experiment, signal, trusted)
    described = scale(rows, scaling).with_columns(
        signal=pl.lit(signal),
        reason=pl.when(pl.col("alpha").is_null()).then(pl.lit(f"it needs {LACKS.get(signal, 'a score')}")),
        scaled_by=pl.lit(scaling and (experiment.dataset.platt_from or experiment.name), TEXT),
    )
    return tables.BETAS.conform(described)


def _scaling(experiment: Experiment, signal: str, trusted: pl.DataFrame) -> Scaling | None:
    if (source := experiment.dataset.platt_from) not in (None, experiment.name):
        if not (borrowed := borrowed_scalings(experiment).get(signal)):
            raise CalibrantError(
                f"{source} has no Platt scaling of {signal} to lend. Run `calibrant hedge {source}` first."
            )
        return Scaling(*borrowed)
    if not (scaling := fit_platt(trusted)) and signal == experiment.project.settings.hedging.signal:
        raise CalibrantError(
            f"Platt scaling of {signal} takes {MIN_LABELS} labelled training answers, some right and some wrong. "
            "Add labels, borrow another experiment's with platt_from, or set hedging.platt to false."
        )
    return scaling


def measured_betas(betas: pl.DataFrame, rewrites: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Each `method` of RALC for `metrics`: before calibration, after it, and as the text is read back."""
    key = (*ANSWER_KEY, "answer")
    stages = [
        betas.select(*key, "alpha", "beta", method="beta_" + pl.col("signal")),
        betas.drop_nulls("slope").select(
            *key, alpha="scaled_alpha", beta="scaled_beta", method="scaled_" + pl.col("signal")
        ),
        rewrites.select(
            *ANSWER_KEY, answer="original", alpha="read_alpha", beta="read_beta", method="text_" + pl.col("strategy")
        ),
    ]
    # An answer may have changed since `calibrant hedge` last ran.
    return pl.concat(stages).join(answers, on=key, how="semi").drop("answer")
