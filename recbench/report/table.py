"""A ranked table: records summarised over seeds, before any choice of format."""

import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from recbench.evaluation.significance import LEVEL, Estimate, from_interval, over_seeds, p_value
from recbench.report.glossary import Metric, describe, name_of
from recbench.report.learning import NOT_REACHED
from recbench.store.records import Measure, Record

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

SEEDS_FOR_STARS = 3
STAR, DAGGER = "*", "†"
SECTIONS = {"control": "Controls", "reference": "Reference"}
FAMILY_ORDER = ("paper", "beyond", "plugin", "control", "reference")


@dataclass(frozen=True)
class Column:
    metric: str
    setting: str = ""
    qualifier: str = ""
    """Tells apart the columns of one title in leaderboard.csv."""

    @property
    def kind(self) -> Metric:
        return describe(self.metric)

    @property
    def title(self) -> str:
        return self._filled(self.kind.title)

    @property
    def name(self) -> str:
        return f"{self.title} ({self.qualifier})" if self.qualifier else self.title

    @property
    def meaning(self) -> str:
        return self._filled(self.kind.meaning)

    def _filled(self, template: str) -> str:
        key, _, value = self.setting.partition("=")
        return template.format_map({key: value, "k": self.metric.partition("@")[2]})


@dataclass
class Entry:
    """One metric of one method, over its seeds."""

    kind: Metric
    measures: list[Measure]
    seeds: int
    failed: bool
    best: bool = False
    marks: str = ""

    @property
    def values(self) -> list[float]:
        # The mean of only the seeds that reached a target would flatter the method.
        if any(m.reason == NOT_REACHED for m in self.measures):
            return []
        return [m.value for m in self.measures if m.value is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The bootstrap interval, which is shown for a single seed only."""
        if len(self.values) != 1:
            return None
        only = next(m for m in self.measures if m.value is not None)
        return None if only.low is None or only.high is None else (only.low, only.high)

    @property
    def estimate(self) -> Estimate | None:
        """From the seeds if there are enough and they vary, else from the bootstrap intervals."""
        ends = [(m.low, m.high) for m in self.measures if m.low is not None and m.high is not None]
        if ends and (len(self.values) < SEEDS_FOR_STARS or not self.spread):
            low, high = map(statistics.fmean, zip(*ends, strict=True))
            return from_interval(statistics.fmean(self.values), low, high)
        return None if self.spread is None else over_seeds(self.values)

    @property
    def text(self) -> str:
        if self.mean is not None:
            return self.kind.text(self.mean)
        if any(m.reason == NOT_REACHED for m in self.measures):
            return NOT_REACHED
        return "undefined" if self.measures else "failed" if self.failed else "–"

    @property
    def detail(self) -> str:
        """The interval or spread, and how many seeds are behind it if not all."""
        parts = []
        if self.spread is not None:
            parts.append(f"± {self.kind.unsigned(self.spread)}")
        if self.interval:
            parts.append("[{}, {}]".format(*map(self.kind.bound, self.interval)))
        missed = sum(m.reason == NOT_REACHED for m in self.measures)
        if 0 < (counted := missed or len(self.values)) < self.seeds:
            parts.append(f"(in {counted} of {self.seeds} seeds)")
        return " ".join(parts)


@dataclass
class Row:
    model: str
    method: str
    part: str
    family: str
    seeds: int
    failed_seeds: int
    entries: list[Entry]

    @property
    def name(self) -> str:
        return self.method or self.model

    @property
    def label(self) -> str:
        if not self.failed_seeds:
            return self.name
        share = f" {self.failed_seeds} of {self.seeds}" if self.seeds > 1 else ""
        return f"{self.name} (failed{share})"


@dataclass
class Table:
    title: str
    row_heading: str
    columns: list[Column]
    rows: list[Row]
    main: bool = True
    """The other tables are left out of what is printed."""
    notes: list[str] = field(default_factory=list)

    @property
    def sections(self) -> list[tuple[str, list[Row]]]:
        """The rows under their headings: none for the methods, then the controls."""
        runs = groupby(self.rows, lambda row: SECTIONS.get(row.family, ""))
        return [(heading, list(rows)) for heading, rows in runs]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def tabulate(
    title: str, records: Sequence[Record], wanted: Iterable[Column], main: bool = True
) -> Table:
    """A row for each method, or recommender. Columns that no record has are left out."""
    present = {(m.metric, m.setting) for record in records for m in record.measures}
    columns = [column for column in wanted if (column.metric, column.setting) in present]
    groups = grouped(records, lambda record: (record.model, record.method)).values()
    rows = [_row(seeds, columns) for seeds in groups]
    rows.sort(key=lambda row: FAMILY_ORDER.index(row.family) if row.family in FAMILY_ORDER else 2)
    heading = "Method" if any(row.method for row in rows) else "Model"
    table = Table(title, heading, columns, rows, main)
    zeros = []
    for position, column in enumerate(columns):
        cells = [(row, row.entries[position]) for row in rows if row.family != "reference"]
        cells = [(row, entry) for row, entry in cells if entry.values]
        if "@" in column.metric and cells and not any(entry.mean for _, entry in cells):
            zeros.append(column.title)
        elif column.kind.ranked and cells:
            _rank(cells, column.kind)
    if zeros:
        table.notes.append(f"Zero for every model, and so not ranked: {', '.join(zeros)}.")
    table.notes += _undefined(table)
    return table


def _row(records: list[Record], columns: list[Column]) -> Row:
    first, failed = records[0], sum(bool(record.error) for record in records)
    found = grouped((m for r in records for m in r.measures), lambda m: (m.metric, m.setting))
    entries = [
        Entry(c.kind, found.get((c.metric, c.setting), []), len(records), failed == len(records))
        for c in columns
    ]
    family = first.family if first.task == "score" else "reference"
    return Row(first.model, first.method, first.part, family, len(records), failed, entries)


def _rank(cells: list[tuple[Row, Entry]], kind: Metric) -> None:
    """Bold the best of all rows; star the best method if it is significantly ahead."""

    def score(entry: Entry) -> float:
        return kind.better * statistics.fmean(entry.values)

    def completeness(entry: Entry) -> float:
        return len(entry.values) / entry.seeds

    # A method that lost some of its seeds is shown, but the survivors do not compete.
    fullest = max(completeness(entry) for _, entry in cells)
    cells = [(row, entry) for row, entry in cells if completeness(entry) == fullest]
    cells.sort(key=lambda cell: -score(cell[1]))
    tied = [e for _, e in cells if math.isclose(score(e), score(cells[0][1]), rel_tol=1e-12)]
    if len(tied) == len(cells):
        return
    for entry in tied:
        entry.best = True
    methods = [(row, entry) for row, entry in cells if row.family != "control"]
    if kind.timing or not methods:
        return
    leading_row, leader = methods[0]
    others = [(row, e) for row, e in methods if name_of(row.name) != name_of(leading_row.name)]

    def beats(rivals: list[Entry]) -> bool:
        if not rivals or min(len(leader.values), len(rivals[0].values)) < SEEDS_FOR_STARS:
            return False
        ours, theirs = leader.estimate, rivals[0].estimate
        assert ours and theirs
        return score(leader) > score(rivals[0]) and p_value(ours, theirs) < LEVEL

    if beats([entry for row, entry in others if row.family == "paper"]):
        controls = [entry for row, entry in cells if row.family == "control"]
        leader.marks = STAR + DAGGER if beats(controls) else STAR


def _undefined(table: Table) -> list[str]:
    cases = [
        (m.reason, column.title, row.name)
        for row in table.rows
        for column, entry in zip(table.columns, row.entries, strict=True)
        for m in entry.measures
        if m.value is None and m.reason != NOT_REACHED
    ]
    notes = []
    for reason, alike in grouped(cases, lambda case: case[0]).items():
        titles, names = (dict.fromkeys(case[at] for case in alike) for at in (1, 2))
        who = "" if len(names) == len(table.rows) else f" for {', '.join(names)}"
        notes.append(f"Undefined{who} ({', '.join(titles)}): {reason.rstrip('.')}.")
    return notes
