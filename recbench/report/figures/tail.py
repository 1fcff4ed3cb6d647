"""Recommenders: each metric against alpha, and quality against training time."""

import statistics
from collections.abc import Iterator
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from recbench.benchmarks.layout import grouped, metrics_of
from recbench.report.figures import Picture, style
from recbench.report.leaderboard import data_label
from recbench.store.records import Record, Run, name_of
from recbench.store.settings import Setting

LOWEST_RATIO_SHOWN = 0.8
POINT_MARKERS = "DXPs^v"


def draw(run: Run) -> Iterator[Picture]:
    data = data_label(run.info.data)
    if cutoffs(run.records):
        yield _against_alpha(run.records, data)
    if timed := [record for record in run.records if record.plot.get("seconds")]:
        yield _against_time(timed, style.line_styles(run.records), data)


def cutoffs(records: list[Record]) -> list[int]:
    return sorted({m.setting["k"] for m in metrics_of(records) if "k" in m.setting})


def settings(records: list[Record], metric: str) -> list[Setting]:
    found = {m.setting for record in records for m in record.measures if m.metric == metric}
    return sorted(found, key=lambda setting: setting["alpha"])


def _against_alpha(records: list[Record], data: str) -> Picture:
    defined = [(r.model, m) for r in records for m in r.measures if m.value is not None]
    means = {
        key: statistics.fmean(m.value or 0 for _, m in seeds)
        for key, seeds in grouped(defined, lambda c: (c[0], c[1].metric, c[1].setting)).items()
    }
    styles = style.line_styles(records)
    reference = next((model for model in styles if name_of(model) == "ials"), None)
    metrics = [(name, k) for k in cutoffs(records) for name in ("Recall", "nDCG")]
    figure, panels = style.panels(f"The worst-served users on {data}", len(metrics), 2, 2.7)
    cut_off = False
    for axes, (name, k) in zip(panels, metrics, strict=True):
        metric, peaks = f"{name.lower()}@{k}", []
        units = {
            at: means.get((reference, metric, at), 0) if reference else 1
            for at in settings(records, metric)
        }
        for model, line in styles.items():
            levels = [at for at in units if units[at] and (model, metric, at) in means]
            values = [means[model, metric, at] / units[at] for at in levels]
            axes.plot([at["alpha"] for at in levels], values, **style.dotted(line))
            peaks += values
        # One weak model would otherwise flatten the differences among the rest.
        if reference and min(peaks, default=1) < LOWEST_RATIO_SHOWN and len(styles) > 2:
            axes.set_ylim(LOWEST_RATIO_SHOWN, max(peaks) + 0.02)
            cut_off = True
        unit = f"Ratio to {style.short(reference, 20)}" if reference else None
        axes.set(title=f"{name}@{k}", xlabel="α, the share of users", ylabel=unit)
        axes.grid(True)
    caption = "Each metric's mean over the worst-served share α of the users"
    caption += f", divided by that of {reference} where it is not zero." if reference else "."
    if cut_off:
        below = f"Ratios below {LOWEST_RATIO_SHOWN} are off the scale."
        panels[0].text(0.98, 0.03, below, transform=panels[0].transAxes, ha="right", size=8.5)
    style.legend(figure, styles)
    return Picture("tail", caption, style.png(figure))


def _against_time(records: list[Record], lines: dict[str, style.Style], data: str) -> Picture:
    first_seeds = {record.model: record for record in reversed(records)}
    markers, styles = cycle(POINT_MARKERS), {}
    for model in filter(first_seeds.__contains__, lines):
        if len(first_seeds[model].plot["seconds"]) > 1:
            styles[model] = style.dotted(lines[model])
        else:  # A lone point has no dashes to be known by, so it takes a shape of its own.
            point = {"marker": next(markers), "ms": 7, "ls": "none"}
            styles[model] = {"color": lines[model]["color"], **point}
    # Merged runs may have followed Recall at different K, which must not share an axis.
    by_metric = grouped((first_seeds[model] for model in styles), _followed_metric)
    figure, panels = style.panels(
        f"Quality against training time on {data}", len(by_metric), 2, 3.6
    )
    for axes, (metric, cells) in zip(panels, by_metric.items(), strict=True):
        for cell in cells:
            axes.plot(cell.plot["seconds"], cell.plot["recall"], **styles[cell.model])
        _scale_time(axes, [second for cell in cells for second in cell.plot["seconds"]])
        axes.set(xlabel="Training seconds", ylabel=f"Validation {metric.capitalize()}")
        axes.grid(True)
    style.legend(figure, styles)
    caption = "Recall on validation users during training, for one seed. Scoring is not timed."
    return Picture("training time", caption, style.png(figure))


def _followed_metric(record: Record) -> str:
    """A cell's curve follows Recall at its first K."""
    if "k" in record.plot:
        return f"recall@{record.plot['k'][0]:.0f}"
    return next((m.metric for m in record.measures if m.metric.startswith("recall@")), "recall")


def _scale_time(axes: Axes, seconds: list[float]) -> None:
    if 0 < 20 * min(seconds) < max(seconds):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator())
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.xaxis.set_minor_formatter(NullFormatter())
