"""Who has which answer on their screen. It is kept in a file, so that servers in several processes agree."""

import time
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from calibrant._internal.files import atomic_write

HOLD_SECONDS = 15 * 60  # then the answer goes to the next reviewer who asks, so that the random sample has no gap
KEEP_SECONDS = 7 * 24 * 3600  # a verdict that comes late is still taken
MAX_LEASES = 1000


class Lease(BaseModel):
    """An answer as it was handed out. The queue may be drawn anew before its verdict comes."""

    id: str
    audited: bool = False
    question_hash: str | None = None
    answer_hash: str | None = None
    since: float = 0

    @property
    def is_held(self) -> bool:
        return time.time() - self.since < HOLD_SECONDS


Leases = dict[str, Lease]  # by browser tab
FORMAT = TypeAdapter(Leases)


def read_leases(path: Path) -> Leases:
    try:
        return FORMAT.validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):  # at worst, two people label one answer
        return {}


def write_leases(path: Path, leases: Leases) -> None:
    newest = sorted(leases.items(), key=lambda item: item[1].since)[-MAX_LEASES:]
    with atomic_write(path) as draft:
        draft.write_bytes(
            FORMAT.dump_json({tab: each for tab, each in newest if time.time() - each.since < KEEP_SECONDS})
        )


def held_ids(leases: Leases) -> set[str]:
    return {lease.id for lease in leases.values() if lease.is_held}


def lend(path: Path, leases: Leases, tab: str, lease: Lease) -> None:
    """Give the tab this lease from now on, beside the others' `leases`."""
    write_leases(path, leases | {tab: lease.model_copy(update={"since": time.time()})})
