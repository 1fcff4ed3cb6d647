"""leaderboard.tex, for a document that loads booktabs and graphicx."""

from collections.abc import Sequence

from recbench.report.leaderboard import Leaderboard, one_line
from recbench.report.table import Entry, Table

SPECIAL = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # special after a line break
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "α": r"$\alpha$",
        "–": "--",
    }
)


def escape(text: str) -> str:
    return one_line(text).translate(SPECIAL)


def render(boards: Sequence[Leaderboard]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for board in boards:
        lines += ["", *(f"% {one_line(note)}" for note in board.footer)]
        for table in board.tables:
            titles = f"{board.title}.", table.title and f"{table.title}."
            caption = " ".join(filter(None, [*titles, table.verdict, *table.notes, *table.key]))
            lines += [
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{escape(caption)}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                *_tabular(table),
                r"\end{table}",
            ]
    return "\n".join(lines) + "\n"


def _tabular(table: Table) -> list[str]:
    headers = [table.row_heading, *(escape(column.title) for column in table.columns)]
    lines = [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\toprule", _line(headers)]
    for _, rows in table.sections:
        lines.append(r"\midrule")
        lines += [_line([escape(row.label), *map(_entry, row.entries)]) for row in rows]
    return [*lines, r"\bottomrule", r"\end{tabular}}"]


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _entry(entry: Entry) -> str:
    value, detail = (escape(text).replace("-", "$-$") for text in (entry.text, entry.detail))
    value = escape(entry.text) if entry.mean is None else value
    value = rf"\textbf{{{value}}}" if entry.best else value
    return value + escape(entry.marks) + (detail and rf" {{\scriptsize {detail}}}")
