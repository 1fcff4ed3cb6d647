"""Each benchmark's figures. Matplotlib loads only when there is something to draw."""

from pkgutil import resolve_name
from typing import NamedTuple

from recbench.store.records import Run

PAINTERS = {
    "selective": ("coverage", "maps"),
    "ood": ("maps",),
    "active": ("learning",),
    "safer": ("tail",),
}


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes


def draw(run: Run) -> list[Picture]:
    finished = Run(run.info, [record for record in run.records if not record.error])
    if not any(record.plot for record in finished.records) and run.info.benchmark != "safer":
        return []
    from recbench.report.figures.style import styled

    with styled():
        modules = (resolve_name(f"{__name__}.{name}") for name in PAINTERS[run.info.benchmark])
        return [picture for module in modules for picture in module.draw(finished)]
