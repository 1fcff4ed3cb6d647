"""leaderboard.tex, for a document that loads booktabs and graphicx."""

import re
import unicodedata
from collections.abc import Sequence

from anyascii import anyascii

from recbench.report.leaderboard import Leaderboard, one_line
from recbench.report.table import Entry, Table

PREAMBLE = r"""% Needs \usepackage{booktabs,graphicx}
% Text that pdflatex's own fonts lack is given as written, then in Latin letters. If your fonts
% have it, put \newcommand{\nonlatin}[2]{#1} before this file.
\providecommand{\nonlatin}[2]{#2}"""
MOST_WAITING_FLOATS = 16

SPECIAL = (
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # special after a line break
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\`{}"}  # babel and ligatures would change them
    | {"“": "{``}", "”": "{''}", "\u2018": "{`}", "\u2019": "{'}", "–": "{--}", "—": "{---}"}
    | {"±": r"$\pm$", "†": r"$\dagger$", "α": r"$\alpha$", "≤": r"$\le$", "≥": r"$\ge$"}
    | {"\N{GREEK SMALL LETTER RHO}": r"$\rho$", "λ": r"$\lambda$", "Δ": r"$\Delta$"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"}
)
ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u"},
    **{"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0327": "c"},
}


def escape(text: str) -> str:
    """Text that pdflatex sets with no package, whatever its script."""
    text = unicodedata.normalize("NFC", one_line(text))
    foreign = "".join(sorted(character for character in set(text) if not _set(character)))
    pieces = re.split(f"([{foreign}]+)", text) if foreign else [text]
    pieces[::2] = map(_latin, pieces[::2])
    pieces[1::2] = [rf"\nonlatin{{{run}}}{{{_spelt(run)}}}" for run in pieces[1::2]]
    return "".join(pieces)


def _set(character: str) -> str:
    """The character for LaTeX's standard fonts. Empty if they lack it."""
    if character.isascii() or character in SPECIAL:
        return SPECIAL.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in ACCENTS:
        return f"\\{ACCENTS[accents[0]]}{{{letter}}}"
    return ""


def _latin(text: str) -> str:
    """Two hyphens, as in a flag, stay two."""
    return "-{}".join("".join(map(_set, part)) for part in re.split("-(?=-)", text))


def _spelt(run: str) -> str:
    return _latin(anyascii(run) or "".join(f"[U+{ord(character):04X}]" for character in run))


def render(boards: Sequence[Leaderboard]) -> str:
    lines, floats = [PREAMBLE], 0
    for board in boards:
        lines += ["", *(f"% {one_line(note)}" for note in board.footer)]
        for table in board.tables:
            lines += _float(board, table)
            # LaTeX stops when too many tables wait for a place.
            if (floats := floats + 1) % MOST_WAITING_FLOATS == 0:
                lines.append(r"\clearpage")
    return "\n".join(lines) + "\n"


def _float(board: Leaderboard, table: Table) -> list[str]:
    """With its whole key, so it can be pasted alone. A caption could not hold that much."""
    caption = [f"{board.title}.", table.title and f"{table.title}.", table.verdict, table.warning]
    return [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(' '.join(filter(None, caption)))}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *_tabular(table),
        r"\par\smallskip\parbox{\linewidth}{\footnotesize\raggedright",
        *map(escape, filter(None, table.notes + table.key)),
        "}",
        r"\end{table}",
    ]


def _tabular(table: Table) -> list[str]:
    headers = [table.row_heading, *(escape(column.title) for column in table.columns)]
    lines = [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\toprule", _line(headers)]
    for heading, rows in table.sections:
        lines += [r"\midrule", _line([rf"\textit{{{heading}}}"])]
        lines += [_line([escape(row.label), *map(_entry, row.entries)]) for row in rows]
    return [*lines, r"\bottomrule", r"\end{tabular}}"]


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _entry(entry: Entry) -> str:
    """The interval goes under the value, so that a page's width needs less shrinking."""
    value, detail = (escape(text).replace("-", "$-$") for text in (entry.text, entry.detail))
    value = escape(entry.text) if entry.mean is None else value
    value = (rf"\textbf{{\boldmath {value}}}" if entry.best else value) + escape(entry.marks)
    if not detail:
        return value
    stacked = rf"{value}\\[-3pt]{{\scriptsize {detail}}}"
    return r"\begin{tabular}[t]{@{}r@{}}" + stacked + r"\end{tabular}"
