"""Errors whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class RecbenchError(Exception):
    """Something the user can mend. The message names the cause and the remedy."""


class DivergedError(RecbenchError):
    """Training stopped being finite."""


def unknown(what: str, name: str, known: Iterable[str]) -> RecbenchError:
    """The error for a name that is not among the known ones, suggesting the nearest."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f"Choose from: {', '.join(choices)}." if choices else "There are none."
    return RecbenchError(f"Unknown {what} {name!r}.{hint} {listing}")
