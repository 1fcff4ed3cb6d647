"""A run's folder: run.json, records.jsonl and rows/."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from recbench.errors import RecbenchError
from recbench.store.files import atomic, write_text
from recbench.store.records import FORMAT_VERSION, Record, Run, RunInfo

if TYPE_CHECKING:
    import pyarrow as pa

OWN_ROWS_FILE = re.compile(r"(\.[0-9a-f]{8}\.)?[0-9a-f]{20}\.parquet")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.info_file = path / "run.json"
        self.records_file = path / "records.jsonl"

    def rows_file(self, key: str) -> Path:
        return self.path / "rows" / f"{key}.parquet"

    def read(self) -> Run:
        """The finished run in this folder."""
        if not self.info_file.is_file():
            raise RecbenchError(f"{self.path} holds no finished run: it has no run.json.")
        self.refuse_newer_format()
        try:
            info = RunInfo.model_validate_json(self.info_file.read_bytes())
            lines = self.records_file.read_bytes().splitlines()
            return Run(info, [Record.model_validate_json(line) for line in lines])
        except (ValidationError, FileNotFoundError):
            raise RecbenchError(
                f"run.json or records.jsonl in {self.path} is damaged or missing. "
                "Repeat the command that made the run to mend it."
            ) from None

    def refuse_newer_format(self) -> None:
        try:
            version = int(json.loads(self.info_file.read_bytes())["format_version"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return
        if version > FORMAT_VERSION:
            raise RecbenchError(
                f"{self.path} has format version {version}, and this recbench reads up to "
                f"{FORMAT_VERSION}. Upgrade recbench."
            )

    def finished_cells(self) -> dict[str, Record]:
        """The cells that need not run again. Failed and damaged ones are left out."""
        finished = {}
        for file in (self.records_file, self._journal):
            for line in file.read_bytes().splitlines() if file.is_file() else []:
                try:
                    record = Record.model_validate_json(line)
                except ValidationError:
                    continue
                rows = self.rows_file(record.key)
                rows_bytes = rows.stat().st_size if rows.is_file() else 0
                if not record.error and rows_bytes == record.rows_bytes:
                    finished[record.key] = record
        return finished

    def add_cell(self, record: Record, rows: "pa.Table | None") -> Record:
        """Store a cell at once, leaving the last finished run's records as they are."""
        import pyarrow.parquet as pq

        if rows is not None:
            with atomic(self.rows_file(record.key)) as scratch:
                pq.write_table(rows, scratch)
                record = record.model_copy(update={"rows_bytes": scratch.stat().st_size})
        self.path.mkdir(parents=True, exist_ok=True)
        with self._journal.open("a", encoding="utf-8") as journal:
            # The newline in front ends whatever a killed writer left half done.
            journal.write("\n" + record.model_dump_json())
        return record

    def write(self, run: Run) -> None:
        """Make this the folder's run, dropping the rows of cells that are no longer part of it."""
        write_text(self.records_file, _lines(run.records))
        write_text(self.info_file, run.info.model_dump_json(indent=2) + "\n")
        self._journal.unlink(missing_ok=True)
        current = {self.rows_file(record.key) for record in run.records if record.rows_bytes}
        for file in set((self.path / "rows").glob("*.parquet")) - current:
            if OWN_ROWS_FILE.fullmatch(file.name):
                file.unlink()

    @property
    def _journal(self) -> Path:
        return self.path / ".unfinished.jsonl"


def _lines(records: Iterable[Record]) -> str:
    return "".join(record.model_dump_json() + "\n" for record in records)
