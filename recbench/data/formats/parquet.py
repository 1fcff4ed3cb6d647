"""One Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recbench.data.formats.typed import TypedTable
from recbench.errors import RecbenchError
from recbench.store.files import open_bytes

BATCH_ROWS = 2**16


class ParquetTable(TypedTable):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as parquet:
            schema, self._rows = parquet.schema_arrow, parquet.metadata.num_rows
        super().__init__(path, schema)

    def estimated_rows(self) -> int:
        return self._rows

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def typed_batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with self._opened() as parquet:
            for batch in parquet.iter_batches(BATCH_ROWS, columns=columns):
                yield batch.select(columns)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with open_bytes(self.path) as file:
                yield pq.ParquetFile(file, pre_buffer=False)
        except (pa.ArrowException, OSError, KeyError, IndexError) as error:
            raise RecbenchError(
                f"{self.path} cannot be read as Parquet ({error}). Write or copy it again."
            ) from None
