"""Learning curves, as in the PRU paper's Figures 7 and 8."""

import math
from collections.abc import Iterator

from matplotlib.ticker import EngFormatter

from recbench.benchmarks.layout import grouped
from recbench.evaluation.curves import curve
from recbench.report.figures import Picture, style
from recbench.report.leaderboard import data_label
from recbench.store.records import Record, Run

CEILING: style.Style = {"color": style.INK, "lw": 1.0}
CAPTION = (
    "Test AUC after each step. The ceiling trains on the whole pool. With several seeds, lines "
    "are means and bands one standard deviation."
)


def draw(run: Run) -> Iterator[Picture]:
    for model, cells in grouped(run.records, lambda record: record.model).items():
        learners = [record for record in cells if record.plot.get("labels")]
        ceilings = [record for record in cells if record.task == "ceiling"]
        if not learners:
            continue
        styles = style.line_styles(learners)
        title = f"Active learning on {data_label(run.info.data)}: {model}"
        figure, panels = style.panels(title, 2, across=2, height=3.3)
        for axes, items in zip(panels, ("warm", "cold"), strict=True):
            for method, seeds in grouped(learners, lambda record: record.method).items():
                curves = [_aucs(record, items) for record in seeds]
                style.mean_line(axes, seeds[0].plot["labels"], curves, styles[method])
            if tops := [auc for record in ceilings for auc in _aucs(record, items)]:
                axes.axhline(sum(tops) / len(tops), **CEILING)
            axes.set(title=f"{items.capitalize()} items", xlabel="Labels acquired", ylabel="AUC")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        style.legend(figure, styles | ({"ceiling": CEILING} if ceilings else {}))
        yield Picture(f"learning curves {model}", CAPTION, style.png(figure))


def _aucs(record: Record, test_set: str) -> list[float]:
    return [
        math.nan if step.value is None else step.value for step in curve(record.measures, test_set)
    ]
