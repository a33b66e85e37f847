"""Faults that the user can cure, and how a command reports them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

INTERRUPTED = 130  # the shell's status for Ctrl-C


class UserError(Exception):
    """The message names the cause and the remedy."""


@contextmanager
def short_errors() -> Iterator[None]:
    """Leave the program with one message and a non-zero status instead of a traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free disk space.")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def listing(items: Sequence[str], limit: int = 5) -> str:
    """The first few items, and a count of the rest."""
    shown = ", ".join(items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"
