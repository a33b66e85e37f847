"""What the terminal shows while a command works."""

import datetime
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

log = logging.getLogger(__name__)

BAR_SECONDS, LINE_SECONDS = 0.2, 10.0


def log_to_terminal() -> None:
    logger = logging.getLogger("ugs_nerfstudio")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
    logger.setLevel(logging.INFO)


class ProgressBar:
    """A bar on a terminal, and a line now and then in a log file."""

    def __init__(self, steps: int, unit: str) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, TextColumn("left"), auto_refresh=False, transient=True)
        self._bar.disable = not self._bar.console.is_terminal
        self._task = self._bar.add_task("Starting", total=steps)
        self._steps, self._unit, self._done = steps, unit, 0
        self._shown_at = 0.0

    def __enter__(self) -> "ProgressBar":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, description: str) -> None:
        self.reach(self._done + 1, description)

    def reach(self, done: int, description: str) -> None:
        if abs(done - self._done) > 1:  # steps from a checkpoint say nothing about the speed
            self._bar.reset(self._task, completed=done)
        self._done = done
        now = time.monotonic()
        if (
            now - self._shown_at < (LINE_SECONDS if self._bar.disable else BAR_SECONDS)
            and self._done < self._steps
        ):
            return
        self._shown_at = now
        self._bar.update(self._task, completed=self._done, description=description, refresh=True)
        if self._bar.disable:
            seconds = self._bar.tasks[0].time_remaining
            left = "" if seconds is None else f", {datetime.timedelta(seconds=seconds)} left"
            log.info(f"{description}, {self._unit} {self._done:,} of {self._steps:,}{left}")


@contextmanager
def waiting(description: str) -> Iterator[Callable[[], None]]:
    """For work of unknown length. Call what it gives often, and it shows the time so far."""
    log.info(f"{description}.")
    bar = Progress(SpinnerColumn(), TimeElapsedColumn(), auto_refresh=False, transient=True)
    bar.add_task("", total=None)
    if bar.console.is_terminal:
        with bar:
            yield bar.refresh
    else:
        yield lambda: None


def with_progress[Item](photos: Iterable[Item], count: int, description: str) -> Iterator[Item]:
    with ProgressBar(count, "photo") as bar:
        for photo in photos:
            yield photo
            bar.advance(description)
