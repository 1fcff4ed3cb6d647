"""The flags of `judge` for ranked lists."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(help: str, metavar: str = "COL") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Ranked lists")


@dataclass
class ListFlags:
    truth: Annotated[Path | None, _flag("The held-out pairs, or a ready split.", "FILE")] = None
    item: Annotated[str | None, _flag("The item column of both files.")] = None
    rank: Annotated[str | None, _flag("The place in the list; 1 is best.")] = None
    score: Annotated[str | None, _flag("In place of --rank: the highest is best.")] = None
    rating: Annotated[str | None, _flag("A column of the truth to filter by.")] = None
    min_rating: Annotated[float | None, _flag("The lowest rating kept (4).", "X")] = None
    alpha: Annotated[list[float] | None, _flag("By default 0.1 0.3 1.0.", "SHARE...")] = None
    k: Annotated[list[int] | None, _flag("List lengths. By default 20 50.", "K...")] = None
    metrics: Annotated[
        list[str] | None,
        _flag("Add precision, hit, mrr, map, coverage or popularity; alone, all.", "[NAME...]"),
    ] = None
