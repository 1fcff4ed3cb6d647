"""How each method's line looks, and what the legend calls it."""

from collections.abc import Iterable, Iterator
from itertools import cycle, product, repeat
from typing import Any

from recbench.benchmarks.names import display_names
from recbench.report import style
from recbench.store.records import Record, name_of

COLOURS = {
    **{"mc-dropout": style.ORANGE, "ensemble": style.SKY, "ddu": style.GREEN},
    **{"sngp": style.PINK, "pru": style.VERMILION, "laplace": style.BLUE, "badge": style.WINE},
    **{"rank-risk": style.INDIGO, "novelty": style.OLIVE, "overconfidence": style.BROWN},
    **{"knn": style.PURPLE, "evidential": style.TEAL},
    **{"safer2": style.VERMILION, "safer2pp": style.ORANGE, "ials": style.BLUE},
    **{"ialspp": style.SKY, "erm-mf": style.GREEN, "cvar-mf": style.PINK},
    **{"weighted-ease": style.INDIGO, "blend": style.WINE, "chebycf": style.OLIVE},
    **{"mult-vae": style.BROWN, "sasrec": style.TEAL},
}
CONTROL_DASHES = {
    **{"random": style.DOTS, "entropy": style.DASH_DOT},
    **{"margin": style.DASHES, "count": style.LONG_DASHES},
    **{"popularity": style.DOTS, "item-knn": style.DASH_DOT},
    **{"ease": style.DASHES, "rp3beta": style.LONG_DASHES},
}
SOLID = ()

Look = tuple[str, tuple[float, ...], str]
"""A colour, dashes and a marker."""


def line_styles(records: Iterable[Record]) -> dict[str, style.Style]:
    """By label, controls last. No two look alike.

    A built-in method has its colour and marker in every figure. Its variants keep the colour.
    """
    is_control = {record.method or record.model: record.family == "control" for record in records}
    labels = sorted(is_control, key=is_control.__getitem__)
    colours = _colours([name_of(label) for label in labels if not is_control[label]])
    names = display_names(labels)
    taken: set[Look] = set()
    styles: dict[str, style.Style] = {}
    for label in labels:
        name = name_of(label)
        if is_control[label]:
            own = style.GREY, CONTROL_DASHES.get(name, style.DASHES), ""
        else:
            own = colours[name], SOLID, style.MARKERS[style.PALETTE.index(colours[name])]
        taken.add(look := next((look for look in _looks(*own) if look not in taken), own))
        colour, dashes, marker = look
        styles[label] = {"label": names[label], "color": colour, "dashes": dashes}
        styles[label] |= {"lw": 1.4} if is_control[label] else {}
        styles[label] |= {"marker": marker, "markevery": 0.15} if marker else {}
    return styles


def point_styles(lines: dict[str, style.Style], **also: Any) -> dict[str, style.Style]:
    """A lone point has no dashes to be known by, so each takes a shape of its own."""
    alone = {"ls": "none", **also}
    return {
        label: {"label": line["label"], "color": line["color"], "marker": marker} | alone
        for (label, line), marker in zip(lines.items(), cycle(style.MARKERS))
    }


def _colours(names: list[str]) -> dict[str, str]:
    """A method that is not built in takes a colour that the figure does not use yet."""
    colours = {name: COLOURS[name] for name in names if name in COLOURS}
    for name in names:
        used = list(colours.values())
        colours.setdefault(name, min(style.PALETTE, key=used.count))
    return colours


def _looks(colour: str, dashes: tuple[float, ...], marker: str) -> Iterator[Look]:
    """The method's own look, then ever more distant ones."""
    patterns = dict.fromkeys((dashes, style.DASHES, style.DOTS, style.DASH_DOT, style.LONG_DASHES))
    markers = dict.fromkeys((marker, *style.MARKERS))
    # Variants often lie close together, where a marker alone does not tell their lines apart.
    yield from zip(repeat(colour), patterns, markers)
    yield from product((colour, *style.PALETTE), patterns, markers)
