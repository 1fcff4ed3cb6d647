"""AUC against coverage, as in the PRU paper's Figure 1."""

from collections.abc import Iterator

from recbench.benchmarks.layout import grouped
from recbench.report.figures import Picture, style
from recbench.report.leaderboard import data_label
from recbench.store.records import Run

CAPTION = (
    "AUC on the rows that are kept, as the most uncertain are set aside. With several seeds, "
    "lines are means and bands one standard deviation."
)


def draw(run: Run) -> Iterator[Picture]:
    records = [record for record in run.records if record.plot.get("coverage")]
    if not records:
        return
    # `judge` can give any number of groups; each figure takes four.
    models = list(grouped(records, lambda record: record.model).items())
    styles = style.line_styles(records)
    for start in range(0, len(models), 4):
        shown = models[start : start + 4]
        title = f"AUC against coverage on {data_label(run.info.data)}"
        figure, panels = style.panels(title, len(shown), across=2, height=3.6)
        for axes, (model, cells) in zip(panels, shown, strict=True):
            for method, seeds in grouped(cells, lambda record: record.method).items():
                # A curve leaves out the coverages at which its AUC is undefined.
                points = [dict(zip(r.plot["coverage"], r.plot["auc"], strict=True)) for r in seeds]
                x = sorted(set(points[0]).intersection(*points))
                style.mean_line(axes, x, [[auc[c] for c in x] for auc in points], styles[method])
            axes.set(title=style.short(model), xlabel="Coverage (%)", ylabel="AUC on kept rows")
            axes.invert_xaxis()
        style.legend(figure, styles)
        yield Picture("auc coverage", CAPTION, style.png(figure))
