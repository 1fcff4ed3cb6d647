"""leaderboard.md"""

import re
from collections.abc import Sequence

from tabulate import tabulate

from recbench.report.leaderboard import Leaderboard, one_line
from recbench.report.table import Entry, Table

# An underscore inside a word is not markup, and neither is `<` or `&` before a space.
MARKUP = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])|^[-+>]|(?<=^\d)[.)](?= )")
HTML = re.compile(r"[<&](?! )")


def escape(text: str) -> str:
    escaped = MARKUP.sub(r"\\\g<0>", one_line(text))
    return HTML.sub(lambda match: "&lt;" if match[0] == "<" else "&amp;", escaped)


def render(boards: Sequence[Leaderboard], main_only: bool = False) -> str:
    blocks = []
    for board in boards:
        blocks.append(f"# {escape(board.title)}")
        for table in board.tables:
            if table.main or not main_only:
                title = f"{table.title}: {board.data}" if table.title else ""
                blocks += [title and f"## {escape(title)}", escape(table.verdict), _table(table)]
                blocks.append(_bullets(table.notes + table.key))
            if not (table.main or main_only):
                blocks.append(_bullets([f"{c.title}: {c.meaning}" for c in table.columns]))
        blocks += ["## How it was measured", _bullets(board.footer)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: Table) -> str:
    lines = []
    for heading, rows in table.sections:
        if heading:
            lines.append([f"*{heading}*"] + [""] * len(table.columns))
        lines += [[escape(row.label), *map(_entry, row.entries)] for row in rows]
    headers = [table.row_heading, *(escape(column.title) for column in table.columns)]
    alignment = ["left"] + ["right"] * len(table.columns)
    return tabulate(lines, headers, "pipe", disable_numparse=True, colalign=alignment)


def _entry(entry: Entry) -> str:
    value = f"**{entry.text}**" if entry.best else entry.text
    return f"{value}{escape(entry.marks)} {entry.detail}".strip()


def _bullets(notes: list[str]) -> str:
    return "\n".join(f"- {escape(note)}" for note in notes)
