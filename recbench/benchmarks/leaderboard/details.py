"""A ranked table in full, with its intervals, and the chart of its primary column."""

from recbench.benchmarks.layout import joined
from recbench.benchmarks.leaderboard import keys, tuning_notes
from recbench.benchmarks.leaderboard.board import Leaderboard
from recbench.benchmarks.leaderboard.table import RankedRow, RankedTable
from recbench.benchmarks.leaderboard.verdicts import MOST_VERDICTS, table_verdict
from recbench.benchmarks.seed_means import SeedMean, band, covered
from recbench.evaluation.metrics.base import HIGHER, LOWER, Metric
from recbench.evaluation.metrics.clicks import Calibration
from recbench.report.figures import Bar, Dots
from recbench.report.tables import Better, Cell, Column, Row, Table, Tone

MOST_DOTS = 20


def full_table(board: Leaderboard, table: RankedTable) -> Table:
    key = [*keys.basis([table]), *keys.intervals([table]), *keys.marks([table])]
    key += [*keys.who_is_behind(table), *keys.notes(table)]
    if table.spec.layout:
        key += [
            *tuning_notes.cautions(table.spec.records),
            *tuning_notes.chosen(table.spec.records),
        ]
    if len(board.decisive) > MOST_VERDICTS and (verdict := table_verdict(table)):
        key.insert(0, verdict)
    title = table.title
    if table.spec.layout:
        title = f"{title}, with intervals" if title else "With intervals"
    return Table(
        title,
        [Column(table.row_heading, False), *(column(m, m.title) for m in table.columns)],
        [_row(row) for row in table.rows],
        name=f"{board.run.info.benchmark} {board.run.info.data.name} {title}",
        key=key,
        shows_details=True,
        folded=table.spec.is_page_only,
    )


def column(metric: Metric, title: str, group: str = "") -> Column:
    directions: dict[int, Better] = {HIGHER: "higher", LOWER: "lower"}
    if isinstance(metric, Calibration):
        return Column(title, True, group, "near 1", metric.meaning)
    return Column(title, True, group, directions.get(metric.better, ""), metric.meaning)


def cell(mean: SeedMean, with_interval: bool = True) -> Cell:
    """A mean of only some seeds always says so."""
    if not with_interval:
        return Cell(f"{mean.text} {mean.shortfall}".strip(), mean.mean, mean.is_best, mean.marks)
    interval = band(mean) if mean.metric.ranked else None
    return Cell(mean.text, mean.mean, mean.is_best, mean.marks, mean.detail, interval)


def chart(board: Leaderboard, table: RankedTable) -> Dots | None:
    if (metric := table.spec.primary) is None:
        return None
    rows = [row for row in table.rows if row.means[metric].mean is not None]
    rows.sort(key=lambda row: -metric.better * (row.means[metric].mean or 0))
    if len(rows) < 2:
        return None
    means = [row.means[metric] for row in rows[:MOST_DOTS]]
    over = covered(means)
    caption = [metric.meaning, f"A dot is the value{over and f', on its 95% interval {over}'}."]
    if any(mean.is_best for mean in means):
        caption.append("Paired tests decide who is behind, not the overlap of these intervals.")
    if rows[MOST_DOTS:]:
        caption.append(f"These are the first {MOST_DOTS} of {len(rows):,}; the table has all.")
    bars = [
        Bar(row.name, mean.mean or 0, mean.text, "good" if mean.is_best else "plain", band(mean))
        for row, mean in zip(rows, means, strict=False)
    ]
    title = joined(metric.label, board.scope(table))
    return Dots(title, " ".join(caption), bars, 0 if metric.format.startswith("+") else None)


def _row(row: RankedRow) -> Row:
    name, seeds = row.name, len(row.records)
    if row.failed_seeds:
        name += f" (failed {row.failed_seeds} of {seeds})" if seeds > 1 else " (failed)"
    tone: Tone = "bad" if row.failed_seeds else "plain"
    return Row([name, *map(cell, row.means.values())], tone, italic=row.family == "control")
