"""What the terminal shows while a deliverable is made."""

import logging
import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.progress import track

Item = TypeVar("Item")

log = logging.getLogger(__name__)


def with_progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    """A bar on a terminal, and one line in a log file."""
    if sys.stdout.isatty():
        return track(items, description, transient=True)
    log.info(description)
    return items
