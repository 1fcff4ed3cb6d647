"""Tells the user how their columns were understood, and which of them look wrong."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from recbench import progress
from recbench.data.clicks.build import MOST_TOKENS
from recbench.data.clicks.table import ClickTable, Field
from recbench.data.formats.cells import NUMBER, stray_spaces
from recbench.errors import RecbenchError
from recbench.store import cache
from recbench.store.files import array_digest, digest

SAMPLE_ROWS = 100_000
FEWEST_ROWS = 20
LEAK_ACCURACY = 0.98
UNIQUE_SHARE = 0.95
FEWEST_QUANTITIES = 12
QUANTITY_NAME = re.compile(
    r"(^|[\W_])(price|cost|amount|count|num|total|age|duration|seconds|days|score|bid)s?($|[\W_])"
)


def review(
    table: ClickTable,
    train: np.ndarray,
    valid: np.ndarray | None = None,
    test: np.ndarray | None = None,
    note: str = "",
) -> None:
    """Run once the rows are split. `note` says how they were, if that should be shown.

    Training labels of one class are refused. A user's own columns are described, and those that
    look wrong draw a warning.
    """
    _require_both_classes(table.labels[train], table.info.name)
    if table.roles is None:
        return
    sides = {"validation": valid, "test": test}
    held_out = {name: rows for name, rows in sides.items() if rows is not None and len(rows)}
    for line in _description(table, train, held_out, note):
        progress.notice(line)

    def write(folder: Path) -> None:
        (folder / "warnings.json").write_text(json.dumps(_doubts(table, train)))

    key = digest(table.folder.name, [array_digest(rows) for rows in (train, *held_out.values())])
    for warning in json.loads((cache.entry("reviews", key, write) / "warnings.json").read_text()):
        progress.warn(warning)


def _require_both_classes(labels: np.ndarray, name: str) -> None:
    if len(labels) == 0:
        raise RecbenchError(f"{name} has no training rows.")
    if labels.min() == labels.max():
        raise RecbenchError(
            f"The training labels of {name} hold one class: all {len(labels):,} are {labels[0]}. "
            "A click model needs rows with and without a click; check --label."
        )


def _description(
    table: ClickTable, train: np.ndarray, held_out: dict[str, np.ndarray], note: str
) -> list[str]:
    meanings = (table.roles or {}) | {field.name: _meaning(field) for field in table.fields}
    for role, name in (("item", table.item), ("user", table.user)):
        if name is not None:
            meanings[name] += f", the {role}"
    pad = max(map(len, meanings))
    *first, last = (f"{len(r):,} {name}" for name, r in ({"training": train} | held_out).items())
    counts = f"{', '.join(first)} and {last}" if first else last
    rate = table.labels[train].mean()
    return [
        f"{table.info.name}: {counts} rows; {rate:.1%} of the training rows are clicks.",
        *filter(None, [*table.info.notes, note]),
        *(f"  {name:<{pad}}  {meaning}" for name, meaning in meanings.items()),
    ]


def _doubts(table: ClickTable, rows: np.ndarray) -> list[str]:
    """Warnings about columns, judged on a sample of the training rows."""
    rows = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    if len(rows) < FEWEST_ROWS:
        return []
    # In short runs, as a sample spread over the file would otherwise map all of it at once.
    codes = np.concatenate([table.codes(run) for run in np.array_split(rows, 16)])
    found = {
        field.name: _doubt(table, field, codes[:, field.columns], table.labels[rows])
        for field in table.fields
    }
    return [f"Column {name!r} {doubt}" for name, doubt in found.items() if doubt]


def _meaning(field: Field) -> str:
    if field.kind == "number":
        return "number"
    values = f"{field.size:,} value{'s' * (field.size != 1)}"
    if field.kind == "tokens":
        cut = " (any more are cut)" if field.width == MOST_TOKENS else ""
        return f"multi-valued, {values}, up to {field.width} a row{cut}"
    return f"category, {values}"


def _doubt(table: ClickTable, field: Field, codes: np.ndarray, labels: np.ndarray) -> str | None:
    first = codes[:, 0].copy()
    if _predicts(_ranges(first.view(np.float32)) if field.kind == "number" else first, labels):
        return (
            "all but gives the label away. If it is not known before the click, it leaks the "
            "label: leave it out with --drop."
        )
    if field.kind == "number" or field.derive:
        return None
    if field.kind == "tokens":
        single = (codes[:, 1:] < 0).all()
        advice = f"has one value in every row. Separate values by {field.separator!r}."
        return advice if single else None
    distinct = np.unique(first)
    values = table.values(field).take(distinct)
    texts = pc.utf8_trim_whitespace(values[:1000])
    unique = len(distinct) >= UNIQUE_SHARE * len(first) and field.size > len(table) / 2
    if _is_quantity(field.name, [text for text in texts.to_pylist() if text]):
        return (
            "looks like a quantity, but is read as categories. If it is one, add it to --numeric."
        )
    if unique:
        return (
            "is unique per row, or nearly, so nothing can be learnt from it. Leave it out with "
            "--drop, or name it in --numeric or --time."
        )
    return stray_spaces(values)


def _ranges(numbers: np.ndarray) -> np.ndarray:
    """Quantile ranges, in which NaN and each very common value stand alone."""
    edges = np.unique(np.sort(numbers)[:: max(1, int(np.sqrt(len(numbers))) // 2)])
    return np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")


def _predicts(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether click rates by value, from half the rows, sort both classes of the other half."""
    groups = np.unique(values, return_inverse=True)[1]
    seen = np.random.default_rng(0).random(len(labels)) < 0.5
    if any(len(np.unique(labels[half])) < 2 for half in (seen, ~seen)):
        return False
    excess = np.bincount(groups[seen], labels[seen] - labels[seen].mean(), groups.max() + 1)
    guesses, truth = excess[groups[~seen]], labels[~seen] == 1
    # A value that the first half lacks counts for one class throughout, whichever fits better.
    return any(
        (clicked[truth].mean() + (~clicked[~truth]).mean()) / 2 >= LEAK_ACCURACY
        for clicked in (guesses > 0, guesses >= 0)
    )


def _is_quantity(name: str, texts: list[str]) -> bool:
    numbers = [text for text in texts if re.match(NUMBER, text.replace(",", "."))]
    if len(numbers) < max(FEWEST_QUANTITIES, 0.9 * len(texts)):
        return False
    fractional = any(re.search(r"[.,]\d*[1-9]", text) for text in numbers)
    return fractional or bool(QUANTITY_NAME.search(name.lower()))
