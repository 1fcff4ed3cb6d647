"""What the three click benchmarks share."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from recbench import progress, registry
from recbench.benchmarks.base import Benchmark, Cell
from recbench.data.clicks.encoder import Encoder, Rows
from recbench.data.clicks.load import load_clicks
from recbench.data.clicks.table import ClickTable
from recbench.data.spec import DataSpec
from recbench.errors import RecbenchError
from recbench.models.click.backbone import Backbone
from recbench.runtime import Runtime, require_memory
from recbench.uncertainty.base import Method

PAPER_METHODS = ("mc-dropout", "ensemble", "ddu", "sngp", "pru:m=3", "pru:m=4", "pru:m=5")
CONTROLS = ("random", "entropy", "margin", "count")
BYTES_PER_OUTPUT_ROW = 24
BYTES_PER_ROW = 30
BYTES_PER_SCORED_ROW = 150  # in memory, while its metrics are computed


class ClickBenchmark(Benchmark[ClickTable]):
    makes_own_split: ClassVar[bool] = False

    methods: tuple[str, ...] = Field((*PAPER_METHODS, *CONTROLS), min_length=1)
    backbone: tuple[str, ...] = Field(("widedeep",), min_length=1)

    @model_validator(mode="after")
    def _check_components(self) -> Self:
        for label in self.methods:
            method = registry.create("method", label)
            if method.only_picks and self.name != "active":
                raise RecbenchError(f"{label} only picks rows to label: use it in recbench active.")
            for backbone in self.backbone:
                method.check(registry.create("backbone", backbone))
        return self

    def load(self, spec: DataSpec) -> ClickTable:
        if not self.makes_own_split:
            return load_clicks(spec)
        if spec.valid or spec.test:
            raise RecbenchError(
                f"{self.name} chooses its own validation and test rows, so it would train on "
                "yours. Leave out --valid and --test."
            )
        table = load_clicks(spec)
        table.info.notes = [f"All {len(table):,} rows are pooled, and split anew for {self.name}."]
        progress.notice(table.info.notes[0])
        return table

    def cells(self, seeds: int, part: str = "") -> Iterator[Cell]:
        for model in dict.fromkeys(self.backbone):
            for seed in range(seeds):
                for method in dict.fromkeys(self.methods):
                    yield Cell(model, method, seed, part, family=self._family(method))

    def map_cells(self, part: str = "") -> Iterator[Cell]:
        """The t-SNE map is of the first method's network, so that it trains no other."""
        for model in dict.fromkeys(self.backbone):
            yield Cell(model, self.methods[0], 0, part, "map", self._family(self.methods[0]))

    def identity(self, cell: Cell, data: ClickTable, runtime: Runtime) -> Any:
        settings = self.model_dump(mode="json", exclude={"methods", "backbone", "holdout"})
        backbone, method = self.components(cell, len(data), runtime)
        return settings, registry.identity(backbone), registry.identity(method)

    def group(self, cell: Cell) -> str:
        first_network = registry.create("method", self.method_label(cell)).recipes()[0]
        return repr((self.name, cell.model, cell.seed, cell.part, first_network))

    def method_label(self, cell: Cell) -> str:
        return cell.method

    def components(self, cell: Cell, rows: int, runtime: Runtime) -> tuple[Backbone, Method]:
        """The cell's backbone, resolved for this many training rows, and its method."""
        backbone = registry.create("backbone", cell.model).resolved(rows, runtime.device)
        return backbone, registry.create("method", self.method_label(cell))

    def require_memory(self, table: ClickTable, scored_rows: int) -> None:
        members = max(len(registry.create("method", label).recipes()) for label in self.methods)
        # Training holds two Adam moments, and the best epoch, beside the table itself.
        needed = (3 + members) * self._table_bytes(table)
        needed += BYTES_PER_ROW * len(table) + BYTES_PER_SCORED_ROW * scored_rows
        remedy = "Lower the backbone's dim, or --drop the columns with the most ids."
        require_memory(needed, f"Training on {table.info.name}", remedy)

    def cache_bytes(self, table: ClickTable, seeds: int) -> int:
        """About how much disk the networks of one split take."""
        recipes = {r for label in self.methods for r in registry.create("method", label).recipes()}
        return len(recipes) * len(self.backbone) * seeds * self._table_bytes(table)

    def _table_bytes(self, table: ClickTable) -> int:
        dim = max(registry.create("backbone", label).dim for label in self.backbone)
        return 4 * (dim + 1) * sum(field.size for field in table.fields)

    @staticmethod
    def _family(method: str) -> str:
        return registry.entry("method", method).family


def require_trainable(table: ClickTable, train: np.ndarray, valid: np.ndarray, what: str) -> None:
    clicks = int(np.count_nonzero(table.labels[train]))
    if clicks in (0, len(train)):
        raise RecbenchError(
            f"Training needs both classes, and {what} has {clicks:,} clicks in {len(train):,} "
            "rows. Check the label column, or use more data."
        )
    if len(valid) == 0:
        raise RecbenchError(f"No rows are left beside {what} for validation. Use more data.")


def training_rows(table: ClickTable, train: np.ndarray, valid: np.ndarray) -> tuple[Rows, Rows]:
    encoder = Encoder(table, train)
    return Rows(encoder, train), Rows(encoder, valid)


def resolved_options(backbone: Backbone, method: Method, epochs: Sequence[int]) -> dict[str, Any]:
    return {
        "backbone": backbone.following(method.recipes()[0]).model_dump(mode="json"),
        "method": method.model_dump(mode="json"),
        "epochs_trained": list(epochs),
    }


def output_rows(rows: Rows, probability: np.ndarray, uncertainty: np.ndarray) -> pa.Table:
    return pa.table(
        {
            "row": rows.index.astype(np.int64),
            "label": rows.labels.astype(np.int32),
            "probability": probability,
            "uncertainty": uncertainty,
        }
    )


def tie_notes(label: str, uncertainty: np.ndarray) -> list[str]:
    if len(uncertainty) < 2 or np.ptp(uncertainty) > 0:
        return []
    note = f"{label} gave every row the same uncertainty, so its ties fall at random."
    progress.warn(note)
    return [note]
