"""Which tables each benchmark has, and their columns."""

from collections.abc import Callable, Iterator, Sequence

from recbench.errors import unknown
from recbench.report.glossary import TEST_SETS, name_of
from recbench.report.table import Column, Table, grouped, tabulate
from recbench.store.records import Record, Run

PAPERS_COVERAGE = 90
SOLVED_FROM = 0.95
BEYOND = "beyond the paper"


def tables(run: Run) -> list[Table]:
    if run.info.benchmark not in LAYOUTS:
        raise unknown("benchmark", run.info.benchmark, LAYOUTS)
    records = [record for record in run.records if record.task in ("score", "ceiling")]
    laid_out = [table for table in LAYOUTS[run.info.benchmark](records) if table.rows]
    # A run whose cells all failed has no columns, but still lists its methods.
    return sorted((t for t in laid_out if t.main or t.columns), key=lambda table: not table.main)


def level(setting: str) -> float:
    return float(setting.partition("=")[2])


def settings(records: Sequence[Record], metric: str) -> list[str]:
    """The settings at which a metric was measured, such as `alpha=0.3`, in ascending order."""
    return sorted({m.setting for r in records for m in r.measures if m.metric == metric}, key=level)


def cutoffs(records: Sequence[Record]) -> list[int]:
    names = {m.metric for record in records for m in record.measures}
    return sorted({int(name.partition("@")[2]) for name in names if "@" in name})


def _selective(records: Sequence[Record]) -> Iterator[Table]:
    coverages = settings(records, "delta_auc_bps")[::-1]
    headline = min(coverages, key=lambda at: abs(level(at) - PAPERS_COVERAGE), default="")
    papers = [
        *(Column("delta_auc_bps", coverage) for coverage in coverages),
        Column("delta_prauc_bps", headline),
        Column("latency_ms_per_1k"),
        Column("auc"),
        Column("clicks_kept", headline),
    ]
    further = [
        Column("gain_over_margin_bps", headline),
        *map(Column, ("excess_loss_correlation", "true_error_correlation", "ece")),
        *map(Column, ("logloss", "prauc", "train_rows_per_s")),
    ]
    for model, cells in grouped(records, lambda record: record.model).items():
        yield tabulate(model, cells, papers)
        yield tabulate(_joined(model, BEYOND), cells, further, main=False)


def _ood(records: Sequence[Record]) -> Iterator[Table]:
    for (part, model), cells in grouped(records, lambda r: (r.part, r.model)).items():
        setting_of = {m.metric: m.setting for record in cells for m in record.measures}
        aurocs, fprs = (
            [Column(metric, setting_of.get(metric, "")) for metric in metrics]
            for metrics in (
                ("auroc", "auroc_noisy", "auroc_matched", "auc"),
                ("fpr95", "fpr95_noisy", "fpr95_matched"),
            )
        )
        title = _joined(part and f"Holdout {part}", model)
        table = tabulate(title, cells, aurocs)
        table.notes += _given_away(table)
        yield table
        yield tabulate(_joined(title, BEYOND), cells, fprs, main=False)


def _given_away(table: Table) -> list[str]:
    """Says when a method that only looks ids up solves the task."""
    solved = {
        (name_of(row.name), column.metric): entry.mean
        for row in table.rows
        for column, entry in zip(table.columns, row.entries, strict=True)
        if (entry.mean or 0) >= SOLVED_FROM
    }
    notes = []
    if auroc := solved.get(("count", "auroc")):
        notes.append(
            f"count alone solves this task (AUROC {auroc:.3f}): the held-out rows carry ids that "
            "training never saw, so a look-up finds them without any model of uncertainty."
        )
    notes += [
        f"{name} solves the matched variant by looking ids up: both sides have new items there, "
        "but only the OOD rows have the held-out values."
        for name in ("count", "novelty")
        if (name, "auroc_matched") in solved
    ]
    return notes


def _active(records: Sequence[Record]) -> Iterator[Table]:
    stems = ("start_auc", "final_auc", "gain_bps", "curve_area")
    targets = ("labels_to_ceiling95", "labels_to_gap95", "labels_to_random")
    for model, cells in grouped(records, lambda record: record.model).items():
        for items in TEST_SETS:
            columns = [Column(f"{stem}_{items}", qualifier=items) for stem in stems + targets]
            yield tabulate(_joined(f"{items.capitalize()} items", model), cells, columns)


def _safer(records: Sequence[Record]) -> Iterator[Table]:
    timings = [Column("seconds_per_epoch"), Column("train_seconds")]
    for position, k in enumerate(cutoffs(records)):
        metrics = f"recall@{k}", f"ndcg@{k}"
        columns = [Column(metric, at) for metric in metrics for at in settings(records, metric)]
        yield tabulate(f"Top {k}", records, columns + (timings if position == 0 else []))
    if not cutoffs(records):
        yield tabulate("", records, timings)


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


LAYOUTS: dict[str, Callable[[Sequence[Record]], Iterator[Table]]] = {
    "selective": _selective,
    "ood": _ood,
    "active": _active,
    "safer": _safer,
}
