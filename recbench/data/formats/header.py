"""Where a text table's header is, and what separates its cells."""

import csv
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from recbench.data.formats.notation import WITH_COMMA, WITH_POINT
from recbench.data.formats.text_file import TextFile

HIVE_SEPARATOR = "\x01"
SEPARATORS = (",", ";", "|")
SAMPLE_LINES = 60
MOST_TITLE_LINES = 20
LONGEST_TITLE = 500
PADDING = " \t,;|"
IS_NUMBER = re.compile(f"{WITH_POINT}|{WITH_COMMA}").match


class Header(NamedTuple):
    sep: str
    lines_above: int = 0
    title: str = ""


def separator(line: str, cells: int = 0) -> str:
    """The commonest one, unless another gives the number of `cells` that is expected."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    sure = (sep for sep in (HIVE_SEPARATOR, "\t") if sep in unquoted)
    fitting = [sep for sep in SEPARATORS if unquoted.count(sep) + 1 == cells]
    return next(sure, max(fitting or SEPARATORS, key=unquoted.count))


def find_header(file: TextFile, sep: str | None) -> Header:
    """The first line, unless that is plainly a title and a row of names follows it."""
    first_line = file.first_line()
    lines = [line.strip("\r\n") for line in islice(file.lines(), SAMPLE_LINES)]
    above = 0
    # Excel reads and writes a first line such as "sep=;".
    if (declared := re.fullmatch(r"sep=(.)", first_line)) and first_line in lines:
        sep, above = sep or declared[1], lines.index(first_line) + 1
    filled = [at for at in range(above, len(lines)) if lines[at].strip(PADDING)]
    own = sep or separator(first_line)
    # Where the first two rows agree, the separators within cells such as a|b count for nothing.
    width = _shared_width([lines[at] for at in filled], own)
    rows = cache(lambda found: [_cells(line, found) for line in lines])
    for count, at in enumerate(filled[1 : MOST_TITLE_LINES + 1], 1):
        if len(lines[filled[count - 1]].strip(PADDING)) > LONGEST_TITLE:
            break
        found = own if width else sep or separator(lines[at])
        if _follows_title(rows(found), filled[:count], filled[count:], found, width):
            return Header(found, at, lines[filled[0]].strip(PADDING))
    return Header(own, above)


def _shared_width(lines: list[str], sep: str) -> int:
    """How many cells the first two rows have, if they have the same several; else 0."""
    with suppress(csv.Error, ValueError):
        first, second = map(len, islice(csv.reader(lines, delimiter=sep), 2))
        return first if first == second > 1 else 0
    return 0


def _follows_title(
    rows: list[list[str]], title: list[int], table: list[int], sep: str, width: int
) -> bool:
    """Whether the lines at the positions `title` are a title, and those at `table` a table."""
    names, body = rows[table[0]], [rows[at] for at in table[1:]]
    width = width or Counter(map(len, body or [names])).most_common(1)[0][0]
    if len(names) != width or len(_filled(names)) < 2 or _has_number(names):
        return False
    # A line such as "From:,1 March,," leaves columns unnamed that the rows fill. An index is one.
    if body and len(_filled(body[-1])) > len(_filled(names)) + 1:
        return False
    has_numbers = any(map(_has_number, body[:1]))

    def is_title(at: int) -> bool:
        cells = rows[at]
        has_words = any(" " in cell.strip() for cell in cells)
        is_marked = not _filled(rows[at + 1]) or cells[0].startswith(("# ", "##"))
        # Two near misses: one column of a|b lists, and a header after a nameless index.
        if (sep == "|" and not (has_words or is_marked)) or (cells[-1] and not cells[0]):
            return False
        if 2 * len(_filled(cells)) <= len(_filled(names)):
            return True
        if len(cells) != width:
            return has_words or is_marked
        return has_numbers and (is_marked or len(_filled(cells)) < len(_filled(names)) - 1)

    return all(map(is_title, title))


def _cells(line: str, sep: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=sep), [])


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _has_number(cells: list[str]) -> bool:
    return any(IS_NUMBER(cell.strip()) for cell in cells)
