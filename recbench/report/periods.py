"""Click rate, calibration, AUC and its paired difference by period, as a table and a figure."""

import math
from typing import get_type_hints

from recbench.evaluation.periods import ByPeriod, PeriodLine
from recbench.report.figures import Picture
from recbench.report.tables import Better, Cell, Column, Row, Sheet, Table

NAME, COLUMNS = "periods", get_type_hints(PeriodLine)
PANELS = {
    "click_rate": "Click rate",
    "calibration": "Predicted / observed",
    "auc": "AUC",
    "auc_difference": "Change in AUC",
}
FORMATS = {"click_rate": ".2%", "calibration": ".3f", "auc": ".4f", "auc_difference": "+z.4f"}
IDEALS = {"calibration": 1, "auc_difference": 0}
BETTER: dict[str, Better] = {"calibration": "near 1", "auc": "higher", "auc_difference": "higher"}
MOST_SYSTEMS, MOST_TICKS, MOST_ROWS = 6, 6, 400


def sheet(found: ByPeriod) -> Sheet:
    return Sheet(f"{NAME}.csv", COLUMNS, found.lines)


def notes(found: ByPeriod) -> list[str]:
    """The range of each candidate's change, for those who do not open the page."""
    sentences = []
    for system in list(dict.fromkeys(line.system for line in found.lines))[:MOST_SYSTEMS]:
        own = [
            n for n in found.lines if n.system == system and not math.isnan(n.auc_difference_low)
        ]
        own.sort(key=lambda line: line.auc_difference)
        if own[1:]:
            low, high = (f"{n.auc_difference:+z.4f} ({n.period})" for n in (own[0], own[-1]))
            sentences.append(f"By {found.unit}, {system} changes AUC by {low} to {high}.")
    return sentences


def table(found: ByPeriod) -> Table:
    def cell(line: PeriodLine, field: str) -> Cell:
        value, low, high = _with_ends(line, field)
        if math.isnan(value):
            return Cell("")
        detail = "" if math.isnan(low) else f"[{low:{FORMATS[field]}}, {high:{FORMATS[field]}}]"
        return Cell(format(value, FORMATS[field]), value, detail=detail)

    fields = _fields(found)
    columns = [Column(found.unit.capitalize(), numeric=False), Column("System", numeric=False)]
    columns += [Column("Rows"), *(Column(PANELS[f], better=BETTER.get(f, "")) for f in fields)]
    rows = [
        Row([*line[:2], Cell(f"{line.rows:,}", line.rows), *(cell(line, f) for f in fields)])
        for line in found.lines[:MOST_ROWS]
    ]
    key = [f"{NAME}.csv has all {len(found.lines):,} lines."] * (len(found.lines) > MOST_ROWS)
    return Table(f"By {found.unit}", columns, rows, key=key, folded=True)


def picture(data_name: str, found: ByPeriod) -> Picture:
    from matplotlib.ticker import PercentFormatter  # Matplotlib is slow to import

    from recbench.report import style

    periods = {
        name: at for at, name in enumerate(dict.fromkeys(line.period for line in found.lines))
    }
    systems = list(dict.fromkeys(line.system for line in found.lines))
    looks: list[style.Style] = [
        {"label": name, "color": colour, "marker": marker, "lw": 1.3, "markersize": 4}
        for name, colour, marker in zip(
            systems[:MOST_SYSTEMS], style.PALETTE, style.MARKERS, strict=False
        )
    ]
    fields, ticks = _fields(found), list(periods)[:: math.ceil(len(periods) / MOST_TICKS)]
    with style.styled():
        figure, panels = style.panels(len(fields), across=1, height=1.6)
        for axes, field in zip(panels, fields, strict=True):
            for look in looks:
                own = [line for line in found.lines if line.system == look["label"]]
                places = [periods[line.period] for line in own]
                values, lows, highs = zip(*(_with_ends(line, field) for line in own), strict=True)
                shared: style.Style = (
                    {"color": style.INK, "marker": "o"} if field == "click_rate" else {}
                )
                axes.plot(places, values, **look | shared)
                axes.vlines(places, lows, highs, color=look["color"], alpha=0.45, lw=2)
            if field in IDEALS:
                axes.axhline(IDEALS[field], color=style.GREY, dashes=style.DASHES, lw=1, zorder=1)
            names = ticks if axes is panels[-1] else [""] * len(ticks)
            axes.set_xticks([periods[name] for name in ticks], names, size=9)
            axes.set(xlim=(-0.5, len(periods) - 0.5), ylabel=style.wrapped(PANELS[field], 14))
            axes.grid(True)
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
        figure.align_ylabels()
        style.legend(figure, looks)
        return style.picture(
            figure,
            NAME,
            title=f"By {found.unit} on {data_name}",
            caption=(
                f"Each point is of one {found.unit}'s rows, with its own 95% interval where they "
                "are enough. The periods describe, and decide nothing."
            ),
            columns=COLUMNS,
            points=found.lines,
            remark=f"The first {MOST_SYSTEMS} systems are drawn." * (len(systems) > MOST_SYSTEMS),
        )


def _fields(found: ByPeriod) -> list[str]:
    """Without a baseline there is no difference."""
    is_paired = any(not math.isnan(line.auc_difference) for line in found.lines)
    return list(PANELS) if is_paired else list(PANELS)[:-1]


def _with_ends(line: PeriodLine, field: str) -> list[float]:
    return [getattr(line, field + ending, math.nan) for ending in ("", "_low", "_high")]
