"""Recommenders: each metric's mean over the worst-served users, against their share."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes

from recbench.benchmarks.figures.curves import Curves, Point, draw_curves, rows_of
from recbench.benchmarks.figures.looks import line_styles
from recbench.benchmarks.layout import grouped, metrics_of
from recbench.benchmarks.names import data_label
from recbench.benchmarks.seed_means import SeedMean
from recbench.evaluation.intervals import difference
from recbench.evaluation.metrics.base import Metric
from recbench.evaluation.metrics.ranking import Ndcg, Recall, WholeNdcg
from recbench.report import style
from recbench.report.figures import Picture
from recbench.store.records import Record, Run, name_of
from recbench.text import listed

FAR_BEHIND = 0.1
"""A loss, as a share of the reference's value over the most users."""
WHISKERS_ROOM = 0.07
"""In α."""
COLUMNS = {
    **dict.fromkeys(("metric", "reference", "model"), str),
    **dict.fromkeys(("alpha", "value", "low", "high"), float),
}


def draw(run: Run) -> Iterator[Picture]:
    tails: list[Metric] = [
        m for m in metrics_of(run.records) if isinstance(m, Recall | Ndcg | WholeNdcg)
    ]
    tails.sort(key=lambda metric: (metric.setting.get("k", math.inf), metric.setting["alpha"]))
    if tails:
        metrics = grouped(tails, lambda metric: metric.title.partition(" ")[0])
        yield _picture(data_label(run.info.data), run.records, metrics)


def _picture(data: str, records: list[Record], metrics: dict[str, list[Metric]]) -> Picture:
    styles = {model: style.dotted(line) for model, line in line_styles(records).items()}
    models = grouped(records, lambda record: record.model)
    reference = next((m for m in models if name_of(m) == "ials" and len(models) > 1), "")
    every = {name: _curves(levels, models, reference) for name, levels in metrics.items()}
    # Lines that meet at zero would look like a tie, where the metric only cannot tell.
    blank = [name for name, levels in metrics.items() if _is_zero_in_every_tail(levels, models)]
    shown = {name: curves for name, curves in every.items() if name not in blank} or every
    weak = _far_behind(shown, metrics, models[reference]) if reference else set()

    figure, panels = style.panels(len(shown), across=2, height=2.8)
    in_view: set[str] = set()
    for axes, (name, curves) in zip(panels, shown.items(), strict=True):
        unit = (
            f"{name} minus {style.short(styles[reference]['label'], 14)}'s" if reference else name
        )
        axes.set(title=name, xlabel="α, the worst-served share of users", ylabel=unit)
        if unseen := _zoom_in(axes, curves, weak):
            _name_the_unseen(axes, [styles[model]["label"] for model in unseen])
        drawn = {model: points for model, points in curves.items() if model not in unseen}
        draw_curves(axes, drawn, styles, WHISKERS_ROOM)
        in_view |= drawn.keys()
    style.legend(figure, [line for model, line in styles.items() if model in in_view])

    caption, whiskers = "Each metric's mean over the worst-served share α of the users", "95%"
    if reference:
        caption += f", minus that of {styles[reference]['label']}. Above 0 is better"
        whiskers = "paired 95%"
    points = [row for name, curves in every.items() for row in rows_of(curves, name, reference)]
    remark = f"Whiskers are {whiskers} intervals over the users and the seeds, each on its own."
    if all(math.isnan(row[-1]) for row in points):
        remark = "No interval is shown."
    if shown is not every and blank:
        remark += f" Left out, since every model's worst-served users score 0: {listed(blank)}."
    return style.picture(
        figure,
        "tail",
        title=f"The worst-served users on {data}",
        caption=f"{caption}.",
        remark=remark,
        columns=COLUMNS,
        points=points,
    )


def _is_zero_in_every_tail(levels: list[Metric], models: dict[str, list[Record]]) -> bool:
    tails = [metric for metric in levels if metric.setting["alpha"] < 1]
    return {SeedMean.of(m, seeds).mean for m in tails for seeds in models.values()} == {0}


def _curves(levels: list[Metric], models: dict[str, list[Record]], reference: str) -> Curves:
    return {
        model: [point for m in levels if (point := _point(m, seeds, models.get(reference)))]
        for model, seeds in models.items()
    }


def _point(metric: Metric, own: list[Record], reference: list[Record] | None) -> Point | None:
    entry, alpha = SeedMean.of(metric, own), metric.setting["alpha"]
    if entry.estimate is None:
        return None
    if reference is None:
        return Point(alpha, entry.estimate.mean, *(entry.interval or ()))
    if own is reference:
        return Point(alpha, 0.0)
    if (other := SeedMean.of(metric, reference).estimate) is None:
        return None
    gap = difference(entry.estimate, other) if entry.estimate.pairs_with(other) else None
    return Point(alpha, entry.estimate.mean - other.mean, *(gap.interval() if gap else ()))


def _far_behind(
    shown: dict[str, Curves], metrics: dict[str, list[Metric]], reference: list[Record]
) -> set[str]:
    """In any panel, so that all panels keep the same models in view."""
    weak = set()
    for name, curves in shown.items():
        limit = -FAR_BEHIND * (SeedMean.of(metrics[name][-1], reference).mean or 0)
        weak |= {model for model, points in curves.items() if any(p.y < limit for p in points)}
    return weak


def _zoom_in(axes: Axes, curves: Curves, weak: set[str]) -> list[str]:
    """Weak models would flatten the differences among the rest. Gives those left out of view."""
    rest = [points for model, points in curves.items() if model not in weak]
    ends = [end for points in rest for point in points for end in point[1:] if not math.isnan(end)]
    if not weak or len(rest) < 2 or len(set(ends)) < 2:
        return []
    low, high = min(ends), max(ends)
    # A weak model stays in view if the rest still fill half of the panel.
    lowest = (min(p.y for p in points) for points in curves.values() if points)
    low = min([low, *(y for y in lowest if low - y <= high - low)])
    margin = 0.08 * (high - low)
    bottom, _ = axes.set_ylim(low - margin, high + margin)
    return [
        model for model, points in curves.items() if points and all(p.y < bottom for p in points)
    ]


def _name_the_unseen(axes: Axes, names: list[str]) -> None:
    """Under the axis's label, where no line can cross the words."""
    note = style.wrapped(f"Too low to show: {listed(map(style.short, names))}", 52)
    under: style.Style = {"xycoords": axes.xaxis.label, "textcoords": "offset points"}
    axes.annotate(note, (0.5, 0), (0, -3), ha="center", va="top", size=8.5, **under)
