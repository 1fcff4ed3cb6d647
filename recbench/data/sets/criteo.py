"""Criteo, as BARS's Criteo_x1 or as the raw train.txt."""

from collections.abc import Iterator
from pathlib import Path

from recbench.data.catalogue import DataSet
from recbench.data.clicks.table import Field
from recbench.data.formats.delimited import DelimitedTable, TextFile
from recbench.data.sets import bars
from recbench.data.sources import ClickSource, Piece, categories, digests

COUNTS = tuple(f"I{n}" for n in range(1, 14))
CATEGORIES = tuple(f"C{n}" for n in range(1, 27))


def clicks(dataset: DataSet, folder: Path) -> ClickSource:
    if bars.is_split(folder):
        return bars.clicks(dataset, folder, COUNTS)
    table = DelimitedTable(TextFile(folder / "train.txt"), "\t", ["label", *COUNTS, *CATEGORIES])

    def pieces() -> Iterator[Piece]:
        for start, batch in table.numbered():
            yield Piece(batch, table.labels(batch, "label", start), locating=table.locating(start))

    fields = [Field(name=name, kind="number") for name in COUNTS] + categories(*CATEGORIES)
    rows = table.estimated_rows()
    return ClickSource(digests(table.path), fields, pieces, rows, full_rows=dataset.rows)
