"""Faults that the user can cure, and how a command reports them."""

import errno
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ugs_nerfstudio import interruptions

SIGNALLED = 128  # the shell's status for a signal is this plus its number
LIBRARIES_CURE = (
    "On Debian or Ubuntu, run: sudo apt install libegl1 libgl1 libglib2.0-0 libgomp1 libusb-1.0-0"
)
"""For OpenCV and Open3D."""


class UserError(Exception):
    """The message names the cause and the remedy."""


class Problems:
    """Gathers faults, so that the user learns of all of them at once."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.add(str(error))

    def error(self) -> UserError:
        if len(self.messages) == 1:
            return UserError(self.messages[0])
        numbered = (f"\n{number}. {message}" for number, message in enumerate(self.messages, 1))
        return UserError(f"there are {len(self.messages)} problems.{''.join(numbered)}")

    def stop_if_any(self) -> None:
        if self.messages:
            raise self.error()


@contextmanager
def short_errors() -> Iterator[None]:
    """Leave the program with one message and a non-zero status instead of a traceback."""
    try:
        with interruptions.handled():
            yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if is_full_disk(error):
            sys.exit("Error: the disk is full. What was finished is kept. Make room and run this again.")
        sys.exit(f"Error: {error}. Check the path, its permissions and the free disk space.")
    except ImportError as error:
        if "cannot open shared object file" not in str(error):
            raise
        sys.exit(f"Error: a system library is missing ({error}). {LIBRARIES_CURE}")
    except KeyboardInterrupt as interruption:
        print("Interrupted.", file=sys.stderr)
        sys.exit(SIGNALLED + getattr(interruption, "number", signal.SIGINT))


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def first_line(error: BaseException) -> str:
    line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {line}" if line else type(error).__name__


def listing(items: Sequence[str], limit: int = 5) -> str:
    """The first few items, and a count of the rest."""
    shown = ", ".join(items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"
