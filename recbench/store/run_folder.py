"""A run's folder: run.json, records.jsonl, rows/ and predictions/."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from recbench.errors import RecbenchError
from recbench.store import destination, earlier, manifest, migrations
from recbench.store.files import atomic, open_bytes, write_text
from recbench.store.manifest import JOURNAL, LEFT_OUT, RECORDS, RUN_INFO, TUNING, UNFINISHED
from recbench.store.record_lines import as_lines, of_lines
from recbench.store.records import FORMAT_VERSION, Record, Run, RunInfo

if TYPE_CHECKING:
    import pyarrow as pa

Shown = TypeVar("Shown")

DEEPEST_RUN = 3
WRITING = "A recbench command is writing this run. If it stopped, repeat it to resume.\n"
CELL_COLUMNS = ("model", "method", "seed")
# Every run writes these, so a user's file of such a name is refused before any work.
ALWAYS_WRITTEN = (
    RUN_INFO,
    RECORDS,
    "metrics.csv",
    "leaderboard.md",
    "leaderboard.csv",
    "leaderboard.tex",
    "report.html",
)


class RunFolder:
    """A cell that a later command left out is kept for a command that wants it again.

    Its record goes to a hidden file, and its rows from rows/ to predictions/.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.info_file = path / RUN_INFO
        self.records_file = path / RECORDS
        self._journal = path / JOURNAL
        self._left_out_file = path / LEFT_OUT

    def rows_file(self, key: str) -> Path:
        return self.path / "rows" / f"{key}.parquet"

    def predictions_file(self, key: str) -> Path:
        return self.path / "predictions" / f"{key}.parquet"

    @property
    def is_unfinished(self) -> bool:
        """Whether a command began to write here and has not ended. `read` gives the run before."""
        return manifest.is_unfinished(self.path)

    def read(self) -> Run:
        """The last run that finished in this folder."""
        if not self.info_file.is_file():
            raise RecbenchError(
                f"The run in {self.path} is unfinished. Repeat its command to finish it."
                if self.is_unfinished
                else f"{self.path} holds no finished run: it has no run.json."
            )
        self._refuse_newer_format()
        try:
            info = RunInfo.model_validate_json(self.info_file.read_bytes())
            lines = self.records_file.read_bytes().splitlines()
            records = migrations.upgraded_records(list(of_lines(lines)))
        except (ValueError, FileNotFoundError):
            raise RecbenchError(
                f"run.json or records.jsonl in {self.path} is damaged or missing. "
                "Repeat the command that made the run to mend it."
            ) from None
        if self._left_out_file.exists() and _is_set_aside(self.path):
            # Perhaps no command can ask for the cells that were left out any more, so show them.
            left_out = {record.cell: record for record in _parsed(self._left_out_file)}
            shown = {record.cell for record in records}
            records += [record for cell, record in left_out.items() if cell not in shown]
        return Run(info, records)

    def rows(self, record: Record) -> "pa.Table | None":
        """None if the cell has no rows, or if their file is missing or damaged."""
        return _read(self._rows_now(record.key), record.rows_bytes)

    def predictions(self, record: Record) -> "pa.Table | None":
        if not record.predictions_bytes:
            return self.rows(record)
        return _read(self.predictions_file(record.key), record.predictions_bytes)

    def results(self) -> dict[str, Record]:
        """Every cell that did not fail: the last run's, those left out, and those stored since."""
        records = _parsed(self._left_out_file, self.records_file, self._journal)
        return {record.key: record for record in records if not record.error}

    def finished_cells(self) -> dict[str, Record]:
        """The results whose files are whole, which need not be predicted again."""
        return {
            record.key: record
            for record in _parsed(self._left_out_file, self.records_file, self._journal)
            if not record.error
            and _size(self._rows_now(record.key)) == record.rows_bytes
            and _size(self.predictions_file(record.key)) == record.predictions_bytes
        }

    def check(self, inputs: destination.Inputs) -> None:
        """Refuse a folder where writing a run would fail or lose something."""
        self._refuse_newer_format()
        names = *ALWAYS_WRITTEN, *manifest.cell_files(self.path)
        destination.check_folder(self.path, inputs, names)

    @contextmanager
    def claimed(
        self, label: tuple[str, str], inputs: destination.Inputs, overwrite: bool
    ) -> Iterator[None]:
        """Hold the folder, as the methods below need. It is unfinished until `mark_finished`."""
        self.check(inputs)
        with destination.claim(self.path, label, overwrite=overwrite):
            write_text(self.path / UNFINISHED, WRITING)
            yield

    def set_aside(self, overwrite: bool, reusable: Sequence[Record] = ()) -> None:
        """Keep a copy of the results beside the folder, and start anew with the `reusable` cells.

        The tables stay until new ones replace them, and so keep their permissions and links.
        """
        earlier.keep_results(self.path, overwrite)
        gone = {RUN_INFO, RECORDS, JOURNAL, LEFT_OUT, TUNING} & manifest.own_files(self.path)
        if reusable:
            write_text(self._left_out_file, as_lines(reusable))
            gone -= {LEFT_OUT, TUNING}  # the same data and code gave the trials
        earlier.remove(self.path, gone)
        self._arrange_files([], reusable)

    def adopt_trials(self) -> None:
        """Make tuning.json part of the run, to be set aside with it."""
        if (file := self.path / TUNING).exists():
            destination.write_files(self.path, {TUNING: file.read_bytes()})

    def add_cell(
        self, record: Record, rows: "pa.Table | None", predictions: "pa.Table | None" = None
    ) -> Record:
        """Store a cell at once, leaving the last finished run's records as they are."""
        sizes = {}
        if predictions is not None:
            sizes["predictions_bytes"] = _write(predictions, self.predictions_file(record.key))
        if rows is not None:
            sizes["rows_bytes"] = _write(rows, self.rows_file(record.key))
        record = record.model_copy(update=sizes)
        with self._journal.open("a", encoding="utf-8") as journal:
            # The newline in front ends whatever a killed writer left half done.
            journal.write("\n" + record.model_dump_json())
        return record

    def write(self, run: Run, left_out: Sequence[Record] = ()) -> None:
        """Make this the folder's run, with the other finished cells that are to stay."""
        if left_out:
            write_text(self._left_out_file, as_lines(left_out))
        texts = {
            RECORDS: as_lines(run.records),
            RUN_INFO: run.info.model_dump_json(indent=2) + "\n",
        }
        destination.write_files(self.path, {name: text.encode() for name, text in texts.items()})
        if not left_out:
            self._left_out_file.unlink(missing_ok=True)
        self._arrange_files(run.records, left_out)
        self._journal.unlink(missing_ok=True)

    def mark_finished(self) -> None:
        """Once the tables and the page are those of the run that was written."""
        (self.path / UNFINISHED).unlink(missing_ok=True)

    def _arrange_files(self, shown: Sequence[Record], left_out: Sequence[Record]) -> None:
        """Put only the `shown` cells in rows/, and remove the files of cells in neither list."""
        places = {r.key: self._left_out_rows_file(r.key) for r in left_out if r.rows_bytes}
        places |= {r.key: self.rows_file(r.key) for r in shown if r.rows_bytes}
        for key, place in places.items():
            if (file := self._rows_now(key)) != place and file.exists():
                place.parent.mkdir(exist_ok=True)
                file.replace(place)
        lists = (self.predictions_file(r.key) for r in (*left_out, *shown) if r.predictions_bytes)
        files = {self.path / name for name in manifest.cell_files(self.path)}
        for file in files - {*places.values(), *lists}:
            file.unlink()

    def _left_out_rows_file(self, key: str) -> Path:
        return self.path / "predictions" / f"{key}.rows.parquet"

    def _rows_now(self, key: str) -> Path:
        shown = self.rows_file(key)
        return shown if shown.exists() else self._left_out_rows_file(key)

    def _refuse_newer_format(self) -> None:
        migrations.refuse_newer(self.path, migrations.read_json(self.info_file), FORMAT_VERSION)


def save_run(
    out: Path,
    run: Run,
    rows: "Mapping[str, pa.Table]",
    write_outputs: Callable[[Run, Path], Shown],
    inputs: destination.Inputs = (),
    overwrite: bool = False,
) -> Shown:
    """Store a run that `judge` has evaluated, with each record's rows under its key.

    The folder's earlier run is kept, unless this one has all of its values on the same data.
    Gives what `write_outputs` gives.
    """
    folder = RunFolder(out)
    records = [r.model_copy(update={"data": run.info.data.fingerprint}) for r in run.records]
    with folder.claimed(("judge", run.info.data.name), inputs, overwrite):
        if not _values(folder.results().values()) <= _values(records):
            folder.set_aside(overwrite)
        run = Run(
            run.info,
            [folder.add_cell(r, labelled(rows[r.key], r)) if r.key in rows else r for r in records],
        )
        folder.write(run)
        shown = write_outputs(run, out)
        folder.mark_finished()
    return shown


def find_runs(folder: Path, depth: int = DEEPEST_RUN) -> list[Path]:
    """The folder if it holds a run, or else the runs within it that have not been set aside."""
    if manifest.holds_run(folder):
        return [folder]
    inner = sorted(path for path in folder.iterdir() if path.is_dir()) if depth else []
    return [run for path in inner if not _is_set_aside(path) for run in find_runs(path, depth - 1)]


def labelled(rows: "pa.Table", record: Record) -> "pa.Table":
    """With the columns that tell a cell's rows from the others in rows/."""
    import pyarrow as pa

    names = {"model": record.model, **({"method": record.method} if record.method else {})}
    columns = {column: pa.repeat(text, len(rows)) for column, text in names.items()}
    columns["seed"] = pa.repeat(pa.scalar(record.seed, pa.int32()), len(rows))
    return pa.table(columns | dict(zip(rows.column_names, rows.columns, strict=True)))


def unlabelled(rows: "pa.Table") -> "pa.Table":
    return rows.drop_columns([name for name in CELL_COLUMNS if name in rows.column_names])


def _is_set_aside(folder: Path) -> bool:
    found = manifest.read_manifest(folder)
    return found is not None and found.is_set_aside


def _values(records: Iterable[Record]) -> set[tuple]:
    return {
        (record.data, record.cell, measure[:5]) for record in records for measure in record.measures
    }


def _parsed(*files: Path) -> Iterator[Record]:
    for file in filter(Path.is_file, files):
        yield from of_lines(file.read_bytes().splitlines(), skip_damaged=True)


def _size(file: Path) -> int:
    return file.stat().st_size if file.is_file() else 0


def _write(table: "pa.Table", file: Path) -> int:
    import pyarrow.parquet as pq

    with atomic(file) as scratch, open_bytes(scratch, "wb") as stream:
        pq.write_table(table, stream)
    return _size(file)


def _read(file: Path, size: int) -> "pa.Table | None":
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not size or _size(file) != size:
        return None
    with open_bytes(file) as stream:
        try:
            return pq.ParquetFile(stream).read()
        except (pa.ArrowException, OSError):
            return None
