"""Review two experiments at once: only the questions on which they differ, side by side and blind."""

from collections.abc import Collection
from datetime import UTC, datetime

import polars as pl

from calibrant import tables
from calibrant._internal.hashing import digest
from calibrant.answers.kind import Row
from calibrant.comparing.difference import IS_LABELLED, compare, in_review_order
from calibrant.comparing.pairs import SIDES, read_pairs, with_review_labels
from calibrant.comparing.wording import describe_difference
from calibrant.datasets.forgotten import read_forgotten
from calibrant.datasets.review_labels import ReviewLabel, ReviewLabels
from calibrant.errors import CalibrantError
from calibrant.review.cards import Card, Part
from calibrant.review.leases import Lease, held_ids, lend, read_leases, write_leases
from calibrant.review.progress import Milestone, Progress
from calibrant.review.queue import Queue
from calibrant.review.review import OutOfTurnError, Reviewer
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Warehouse

ROWS_LOADED = 200  # at a time


class PairCard(Card):
    """Its two parts are the two answers. Nothing in it tells whose each is."""

    is_pair: bool = True


class PairReview:
    """It does for the page what `Review` does. Each verdict becomes a label in both experiments' files."""

    def __init__(self, *experiments: Experiment) -> None:
        self.experiment, self._experiments = experiments[0], experiments
        self._names = [each.name for each in experiments]
        self.title = " and ".join(self._names)
        self._warehouse = Warehouse(self.experiment.project.warehouse_path)
        if self._warehouse.scan(tables.EXAMPLES, self._names[0]).select(pl.col("messages").count()).collect().item():
            raise CalibrantError("Agents' runs cannot be shown side by side. Review each experiment by itself.")
        self._files = [ReviewLabels(self.experiment.project.root, name) for name in self._names]
        self._leases = self._warehouse.memos(self._names[0]) / f"leases-{self._names[1]}.json"
        self._written_at: list[int] = []
        self.refresh()

    def refresh(self) -> None:
        written_at = [self._warehouse.path(tables.LINEAGE, name).stat().st_mtime_ns for name in self._names]
        if written_at != self._written_at:
            self._queue, self._pairs = Queue(self._warehouse, self._names[0]), read_pairs(self._warehouse, self._names)
            self._differing, self._written_at = in_review_order(self._pairs), written_at

    def next_card(self, reviewer: Reviewer) -> Card | None:
        with self._files[0].lock():
            leases = read_leases(self._leases)
            own = leases.pop(reviewer.tab, None)
            waiting = self._waiting(reviewer).remove(pl.col("pair_id").is_in(held_ids(leases)))
            # It stays theirs through a reload, and comes back after an undo.
            kept = self._differing.filter(pair_id=own.id) if own and own.is_held else waiting.clear()
            if (waiting := kept if kept.height else waiting).is_empty():
                return None
            lend(self._leases, leases, reviewer.tab, Lease(id=waiting["pair_id"][0]))
        if not self._queue.is_loaded(waiting["example_id_a"][0]):
            self._queue.load(waiting["example_id_a"].head(ROWS_LOADED).to_list())
        return self._card(waiting.row(0, named=True))

    def label(
        self, reviewer: Reviewer, pair_id: str, correct: bool | None, wrong_claims: Collection[int], note: str
    ) -> None:
        """`correct` is whether both are right. If not, `wrong_claims` are the wrong ones' places, or empty for both."""
        if not set(wrong_claims) <= ({0, 1} if correct is False else set()):
            raise CalibrantError(
                "An answer is marked as wrong, so they are not both right. Otherwise take the mark off."
            )
        with self._files[0].lock():
            leases = read_leases(self._leases)
            lease, pairs = leases.pop(reviewer.tab, None), self._differing.filter(pair_id=pair_id)
            if not (lease and lease.id == pair_id and pairs.height):
                raise OutOfTurnError("That question has changed, or has its verdict already. Here is the next.")
            pair = pairs.row(0, named=True)
            for place, side in enumerate(_order(pair)):
                label = ReviewLabel(
                    id=pair[f"example_id_{side}"],
                    correct=place not in wrong_claims if wrong_claims else correct,
                    reviewer=reviewer.name,
                    note=note.strip() or None,
                    labelled_at=datetime.now(UTC).replace(microsecond=0),
                    question_hash=pair[f"question_hash_{side}"],
                    answer_hash=pair[f"answer_hash_{side}"],
                )
                self._files[SIDES.index(side)].append(label)
            write_leases(self._leases, leases)

    def undo(self, reviewer: Reviewer, pair_id: str) -> None:
        if (pairs := self._differing.filter(pair_id=pair_id)).is_empty():
            raise OutOfTurnError("That question is gone.")
        with self._files[0].lock():
            for side, file in zip(SIDES, self._files, strict=True):
                file.withdraw(pairs[f"example_id_{side}"][0], reviewer.name)
            lend(self._leases, read_leases(self._leases), reviewer.tab, Lease(id=pair_id))

    def progress(self) -> Progress:
        labels = [file.read() for file in self._files]
        found = compare(with_review_labels(self._pairs, labels)).whole
        now = with_review_labels(self._differing, labels).filter(IS_LABELLED).height
        reward = "a first estimate" if found.difference is None else "a clear result"
        return Progress(
            labels=now,
            skipped=0,
            has_many_skips=False,
            new_labels=now - self._differing.filter(IS_LABELLED).height,
            estimate=None,
            low=None,
            high=None,
            reason=None,
            milestone=Milestone(labels=found.labels_to_settle, reward=reward) if found.labels_to_settle else None,
            comparison=describe_difference(found, self._names),
        )

    def _waiting(self, reviewer: Reviewer) -> pl.DataFrame:
        """Return the pairs that lack a label, less those that this reviewer has skipped and any that is forgotten."""
        labels = [file.read() for file in self._files]
        waiting = with_review_labels(self._differing, labels).remove(IS_LABELLED)
        skipped = [each.id for each in labels[0] if each.correct is None and each.reviewer == reviewer.name]
        for side, experiment in zip(SIDES, self._experiments, strict=True):
            forgotten = read_forgotten(experiment.project.root, experiment.dataset_name)["example_id"]
            waiting = waiting.remove(pl.col(f"example_id_{side}").is_in(forgotten.implode()))
        return waiting.remove(pl.col("example_id_a").is_in(skipped))

    def _card(self, pair: Row) -> Card | None:
        if not (card := self._queue.card(pair["example_id_a"])):
            return None
        parts = [Part(text=pair[f"answer_{side}"] or "", claim_index=place) for place, side in enumerate(_order(pair))]
        shared = card.model_dump(include={"instruction", "question", "options", "gold", "context", "tools"})
        return PairCard(**shared, id=pair["pair_id"], answer=None, parts=parts, passages=[], turns=[], result=None)


def _order(pair: Row) -> tuple[str, ...]:
    """Return the sides from left to right, which a hash of the question decides."""
    return SIDES if int(digest(pair["pair_id"])[0], 16) % 2 else SIDES[::-1]
