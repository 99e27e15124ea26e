"""Hand out an experiment's answers one at a time, and take the verdicts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from filelock import Timeout

from calibrant import tables
from calibrant.datasets.forgotten import read_forgotten
from calibrant.datasets.review_labels import ClaimLabel, ReviewLabel, ReviewLabels
from calibrant.errors import CalibrantError
from calibrant.review.cards import Card
from calibrant.review.leases import Lease, Leases, held_ids, lend, read_leases, write_leases
from calibrant.review.progress import Progress, Traffic
from calibrant.review.queue import Hashes, Queue
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Warehouse

ROWS_LOADED = 400  # at a time
ROWS_AHEAD = 30  # whose cards are kept ready


class Reviewer(NamedTuple):
    name: str
    tab: str  # one name may be at work in several browser tabs, as all who give no name are


class OutOfTurnError(CalibrantError):
    """A verdict or an undo is about an answer that the reviewer does not have."""


class _Snapshot(NamedTuple):
    """What is held in memory of one run's tables."""

    written_at: int
    queue: Queue
    traffic: Traffic
    hashes: dict[str, Hashes]  # of the examples that had review labels by then


class Review:
    """One experiment's review. Any number of threads and processes may each use it, or one of their own."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.title = experiment, experiment.name
        self._warehouse = Warehouse(experiment.project.warehouse_path)
        self._file = ReviewLabels(experiment.project.root, experiment.name)
        self._leases = self._warehouse.memos(experiment.name) / "leases.json"
        self._snapshot = self._read_tables()

    def refresh(self) -> None:
        """Take in a run that has finished, and get the next answers ready. This costs little if there is no news."""
        if self._written_at() != self._snapshot.written_at and not self._is_running():
            self._snapshot = self._read_tables()
        else:
            self._prepare(self._snapshot)

    def next_card(self, reviewer: Reviewer) -> Card | None:
        """Return the answer that the reviewer has already, or else the first that is free. None if there is none."""
        with self._file.lock():
            return self._hand_out(reviewer, read_leases(self._leases))

    def label(
        self, reviewer: Reviewer, example_id: str, correct: bool | None, wrong_claims: Collection[int], note: str
    ) -> None:
        """Put a verdict on the disk. `correct` is None for a skip, after which the answer goes to other reviewers."""
        if wrong_claims and correct is not False:
            raise CalibrantError("A part is marked as wrong, so the answer is wrong. Otherwise take the mark off.")
        self._written_at()  # or the label could go to the file of a name that is gone
        with self._file.lock():
            leases = read_leases(self._leases)
            lease = leases.pop(reviewer.tab, None)
            card = self._card_of(lease) if lease and lease.id == example_id else None
            if not (lease and card):
                raise OutOfTurnError("That answer has changed, or has its verdict already. Here is the next.")
            label = ReviewLabel(
                **lease.model_dump(exclude={"since"}),
                correct=correct,
                reviewer=reviewer.name,
                claims=_claim_labels(card, wrong_claims) if wrong_claims else None,
                note=note.strip() or None,
                labelled_at=datetime.now(UTC).replace(microsecond=0),
            )
            self._file.append(label)
            write_leases(self._leases, leases)

    def undo(self, reviewer: Reviewer, example_id: str) -> None:
        """Take back the reviewer's verdict on an answer, and give them that answer again."""
        with self._file.lock():
            own = [each for each in self._file.read() if (each.id, each.reviewer) == (example_id, reviewer.name)]
            if not own:
                raise OutOfTurnError("That verdict is gone already.")
            lease = Lease(**own[-1].model_dump(include=set(Lease.model_fields)))
            lend(self._leases, read_leases(self._leases), reviewer.tab, lease)
            self._file.withdraw(example_id, reviewer.name)

    def progress(self) -> Progress:
        snapshot = self._snapshot
        labels = self._labels(snapshot)
        waiting = {each: snapshot.queue.audited[each] for each in self._open_ids(snapshot, labels)}
        return snapshot.traffic.progress(labels, waiting)

    def _hand_out(self, reviewer: Reviewer, leases: Leases) -> Card | None:
        snapshot, own = self._snapshot, leases.pop(reviewer.tab, None)
        labels = self._labels(snapshot)
        taken = held_ids(leases)
        # It stays theirs through a reload or a refit, unless they were away and it has gone to someone else.
        if own and (card := self._card_of(own)):
            is_free = own.id not in taken and own.id not in {label.id for label in labels}
            if own.is_held or is_free:
                lend(self._leases, leases, reviewer.tab, own)
                return card
        taken |= self._forgotten()
        for example_id in self._open_ids(snapshot, labels, reviewer.name):
            if example_id not in taken and (card := snapshot.queue.card(example_id)):
                question_hash, answer_hash = snapshot.queue.hashes([example_id])[example_id]
                lease = Lease(
                    id=example_id,
                    audited=snapshot.queue.audited[example_id],
                    question_hash=question_hash,
                    answer_hash=answer_hash,
                )
                lend(self._leases, leases, reviewer.tab, lease)
                return card
        return None

    def _card_of(self, lease: Lease) -> Card | None:
        """Return the card that was handed out, unless its row has since been changed or forgotten."""
        queue = self._snapshot.queue
        card = None if lease.id in self._forgotten() else queue.card(lease.id)
        return card if card and queue.hashes([lease.id])[lease.id] == (lease.question_hash, lease.answer_hash) else None

    def _labels(self, snapshot: _Snapshot) -> list[ReviewLabel]:
        """Return the file's labels, less those of a question or an answer that has since been replaced."""
        return [
            label
            for label in self._file.read()
            if not label.question_hash
            or snapshot.hashes.get(label.id) in (None, (label.question_hash, label.answer_hash))
        ]

    @staticmethod
    def _open_ids(snapshot: _Snapshot, labels: Sequence[ReviewLabel], name: str | None = None) -> Iterator[str]:
        """Yield the queue's answers that have no verdict or a tie, less those that this reviewer has seen."""
        votes: dict[str, int] = defaultdict(int)
        for label in labels:
            votes[label.id] += {True: 1, False: -1, None: 0}[label.correct]
        seen = {label.id for label in labels if name is None or label.reviewer.lower() == name.lower()}
        return (each for each in snapshot.queue.audited if not votes.get(each) and each not in seen)

    def _read_tables(self) -> _Snapshot:
        written_at, queue = self._written_at(), Queue(self._warehouse, self.experiment.name)
        hashes = queue.hashes(list({label.id for label in self._file.read()}))
        snapshot = _Snapshot(written_at, queue, Traffic(self.experiment, self._file.path), hashes)
        self._prepare(snapshot)
        return snapshot

    def _prepare(self, snapshot: _Snapshot) -> None:
        """Load the rows that are up next, and those that reviewers have or could get by an undo."""
        labels = self._labels(snapshot)
        unseen = list(islice(self._open_ids(snapshot, labels), ROWS_LOADED))
        recent = [label.id for label in labels[-ROWS_AHEAD:]] + [each.id for each in read_leases(self._leases).values()]
        if not all(map(snapshot.queue.is_loaded, [*recent, *unseen[: ROWS_LOADED // 2]])):
            snapshot.queue.load({*recent, *unseen})
        for example_id in unseen[:ROWS_AHEAD]:
            snapshot.queue.card(example_id)

    def _forgotten(self) -> set[str]:
        return set(read_forgotten(self.experiment.project.root, self.experiment.dataset_name)["example_id"])

    def _written_at(self) -> int:
        try:
            return self._warehouse.path(tables.LINEAGE, self.experiment.name).stat().st_mtime_ns
        except FileNotFoundError:
            raise CalibrantError(
                f"{self.experiment.name} has been renamed or removed. Start the review again."
            ) from None

    def _is_running(self) -> bool:
        try:
            with self._warehouse.lock(self.experiment.name).acquire(timeout=0):
                return False
        except Timeout:
            return True


def _claim_labels(card: Card, wrong: Collection[int]) -> list[ClaimLabel]:
    """Label every claim: a reviewer who marks the wrong ones has found the others right."""
    claims = [part for part in card.parts if part.claim_index is not None]
    if not set(wrong) <= {claim.claim_index for claim in claims}:
        raise CalibrantError("The answer has no such part. Reload the page.")
    return [
        # A field may be blank, but a label must have a text.
        ClaimLabel(field=each.field, text=each.text.strip() or '""', correct=each.claim_index not in wrong)
        for each in claims
    ]
