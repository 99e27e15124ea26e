"""Progress of long work, on standard error."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, is_shown: bool = True) -> "tqdm[NoReturn]":
    # A log file gets an update now and then, where a terminal gets a moving bar.
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        mininterval=interval,
        smoothing=0.05,
        delay=1,
        disable=not is_shown,
    )
