"""The one style of all figures that Matplotlib draws, and their files."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox
from PIL import Image

from recbench.report.figures import Picture
from recbench.report.tables import Sheet
from recbench.text import one_line

Style = dict[str, Any]
"""The keywords of a Matplotlib line."""

# From the colour-blind safe palettes of Okabe and Ito, and of Paul Tol.
ORANGE, SKY, GREEN, BLUE = "#E69F00", "#56B4E9", "#009E73", "#0072B2"
VERMILION, PINK, INDIGO, WINE = "#D55E00", "#CC79A7", "#332288", "#882255"
OLIVE, BROWN, TEAL, PURPLE = "#999933", "#663300", "#44AA99", "#AA4499"
PALETTE = (BLUE, VERMILION, GREEN, PINK, ORANGE, INDIGO, SKY, WINE, OLIVE, BROWN, PURPLE, TEAL)
MARKERS = "os^DvP*X<>pd"
"""One for each colour, so that lines differ in dark colours and in grey print too."""
INK, GREY, PALE, TINT = "#1C2128", "#6E7781", "#D0D4D9", "#E4E7EB"
DOTS, DASHES, DASH_DOT, LONG_DASHES = (1, 1.5), (3, 2), (5, 1.5, 1, 1.5), (7, 2)
WIDTH, DPI, LONGEST_LABEL = 8.0, 140, 36

SETTINGS: Any = {
    "text.parse_math": False,
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.titley": 1.0,  # spares the search for a title's place
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": TINT,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.8,
    "pdf.fonttype": 42,  # many publishers refuse the default, Type 3
}


@contextmanager
def styled() -> Iterator[None]:
    """Our style, whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, across: int, height: float) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `height` inches tall."""
    across = min(across, count)
    down = -(-count // across)
    figure = Figure((WIDTH, 0.2 + height * down), DPI)
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width)


def short(label: str, longest: int = LONGEST_LABEL) -> str:
    """Cut from the middle, since variants of a method differ at the end."""
    label, half = one_line(label), longest // 2
    return label if len(label) <= longest else f"{label[: half - 1]}…{label[-half:]}"


def name_panel(axes: Axes, name: str) -> None:
    """A title that wraps within its panel's column."""
    grid = axes.get_gridspec()
    across = grid.ncols if grid else 1
    width = 80 // across - 2  # in letters, which leaves room for capitals
    axes.set_title(wrapped(short(name, 64), width), size=10.5 if across < 4 else 9.5)


def dotted(style: Style, marker: str = ".") -> Style:
    """With every point marked, by `marker` unless the line has its own."""
    return {"marker": marker, **style, "markevery": None}


def legend(figure: Figure, styles: Iterable[Style]) -> None:
    """Under the panels. Each line is named by its style's label."""
    handles = [Line2D([], [], **dotted(style, "")) for style in styles]
    labels = [short(str(handle.get_label())) for handle in handles]
    most_across = min(6, 96 // (max(map(len, labels)) + 9))
    down = -(-len(labels) // most_across)
    figure.set_figheight(figure.get_figheight() + 0.22 * down)
    placing: Style = {"ncols": -(-len(labels) // down), "columnspacing": 1.4}
    figure.legend(handles, labels, loc="outside lower center", **placing)


def picture(
    figure: Figure,
    name: str,
    *,
    title: str,
    caption: str,
    columns: Mapping[str, type],
    points: Sequence[Sequence[Any]],
    remark: str = "",
) -> Picture:
    """The finished figure. `remark` ends the caption, and stands under the PNG's title too."""
    png, pdf = _rendered(figure, wrapped(title, 80), wrapped(remark, 120))
    sheet = Sheet(f"{name}.csv", dict(columns), points)
    return Picture(name, f"{caption} {remark}".strip(), png, pdf, sheet)


def _rendered(figure: Figure, title: str, subtitle: str) -> tuple[bytes, bytes]:
    """As a PNG, and without its title as a PDF."""
    # The layout costs more than the drawing does, so both files share one.
    title_height = 0.14 + 0.19 * len(title.splitlines())
    body = figure.get_figheight()
    height = body + title_height + 0.16 * len(subtitle.splitlines())
    figure.set_figheight(height)
    canvas = FigureCanvasAgg(figure)
    ConstrainedLayoutEngine(rect=(0, 0, 1, body / height)).execute(figure)

    pdf, below_title = io.BytesIO(), Bbox.from_bounds(0, 0, WIDTH, body)
    metadata = {"Creator": "recbench", "CreationDate": None}  # so equal runs give equal bytes
    figure.savefig(pdf, format="pdf", bbox_inches=below_title, metadata=metadata)

    figure.text(0.5, 1 - 0.08 / height, title, ha="center", va="top", size=11, weight="bold")
    figure.text(0.5, 1 - title_height / height, subtitle, ha="center", va="top", size=8.5)
    return _png(canvas), pdf.getvalue()


def _png(canvas: FigureCanvasAgg) -> bytes:
    """With a palette, which makes the file a third of the size."""
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    indexed = image.quantize(128, Image.Quantize.FASTOCTREE)
    # The quantiser averages each bin, which would tint the white background.
    palette = np.array(indexed.getpalette(), np.uint8).reshape(-1, 3)
    palette[np.asarray(indexed)[0, 0]] = 255
    indexed.putpalette(palette.tobytes())
    content = io.BytesIO()
    indexed.save(content, "png")
    return content.getvalue()
