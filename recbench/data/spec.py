"""What the user said about their data: `--data` and the flags that go with it."""

from pathlib import Path

from recbench.options import Options


class DataSpec(Options):
    source: str | None = None
    """A data set's name, a file or a folder. None means ml-1m or, failing that, demo."""
    label: str | None = None
    valid: Path | None = None
    test: Path | None = None
    numeric: tuple[str, ...] = ()
    multi: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    time: str | None = None
    user: str | None = None
    item: str | None = None
    rating: str | None = None
    min_rating: float | None = None
    columns: tuple[str, ...] = ()
    """The names for a file without a header."""
    sep: str | None = None
    encoding: str | None = None
