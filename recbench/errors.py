"""Errors whose message is meant for the user."""

import re
import sys
import traceback
from collections.abc import Iterable
from difflib import get_close_matches

# How Python holds the bytes of a file's name that are not UTF-8.
STRAY_BYTE = re.compile("[\udc80-\udcff]")

debugging = False
"""Whether the running command was given --debug."""


class RecbenchError(Exception):
    """Something the user can mend. The message names the cause and the remedy."""


class ShortageError(RecbenchError):
    """Too little memory is free just now."""


class DivergedError(RecbenchError):
    """Training stopped being finite."""


def show_traceback() -> None:
    """Under --debug, print the traceback of the error being handled."""
    if debugging:
        traceback.print_exc(file=sys.stderr)


def printable(text: str) -> str:
    """Text that UTF-8 and JSON can hold. A stray byte in a file's name is written as in `\\xe9`."""
    return STRAY_BYTE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)


def unknown(what: str, name: str, known: Iterable[str]) -> RecbenchError:
    """The error for a name that is not among the known ones, suggesting the nearest."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f"Choose from: {', '.join(choices)}." if choices else "There are none."
    return RecbenchError(f"Unknown {what} {name!r}.{hint} {listing}")
