"""Avazu, as BARS's Avazu_x1 or as Kaggle's raw file."""

from collections.abc import Iterator
from pathlib import Path

from recbench.data.catalogue import DataSet
from recbench.data.clicks.features import avazu_times
from recbench.data.clicks.table import Field
from recbench.data.formats.files import open_table, open_with
from recbench.data.sets import bars
from recbench.data.sources import ClickSource, Piece, categories, digests
from recbench.data.spec import DataSpec

CATEGORIES = (
    *("C1", "banner_pos", "site_id", "site_domain", "site_category"),
    *("app_id", "app_domain", "app_category"),
    *("device_id", "device_ip", "device_model", "device_type", "device_conn_type"),
    *(f"C{n}" for n in range(14, 22)),
)
HEADER = ["id", "click", "hour", *CATEGORIES]


def clicks(dataset: DataSet, folder: Path) -> ClickSource:
    if bars.is_split(folder):
        return bars.clicks(dataset, folder)
    files = (folder / name for name in ("train", "train.gz", "train.csv"))
    return kaggle_clicks(next(filter(Path.is_file, files)), dataset.rows)


def is_kaggle_file(path: Path, spec: DataSpec) -> bool:
    return path.is_file() and not spec.columns and open_with(spec, path).columns == HEADER


def kaggle_clicks(path: Path, full_rows: int = 0) -> ClickSource:
    table = open_table(path)

    def pieces() -> Iterator[Piece]:
        for start, batch in table.numbered(HEADER[1:]):
            with table.locating(start):
                times = avazu_times(batch["hour"], "hour")
            yield Piece(batch, table.labels(batch, "click", start), times)

    fields = [
        Field(name="hour", kind="category", derive="avazu-hour"),
        Field(name="weekday", kind="category", column="hour", derive="avazu-weekday"),
        *categories(*CATEGORIES),
    ]
    rows = table.estimated_rows()
    return ClickSource(digests(path), fields, pieces, rows, time="hour", full_rows=full_rows)
