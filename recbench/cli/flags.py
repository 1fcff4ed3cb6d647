"""The flags that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from recbench import plugins
from recbench.data.spec import DataSpec
from recbench.runtime import Runtime


def _own_file(help: str, metavar: str = "COL") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Your own file")


def _running(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Running")


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user set, so that the rest keep the defaults stated elsewhere."""
    return {name: value for name, value in flags.items() if value is not None}


Backbones = Annotated[
    list[str] | None,
    typer.Option("--backbone", metavar="NAME...", help="Click models, such as deepfm:epochs=2."),
]
Methods = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME...",
        help="Uncertainty methods, such as pru:m=5. By default the paper's, and the controls.",
    ),
]
Separator = Annotated[str | None, _own_file("The column separator.", "CHAR")]
Encoding = Annotated[str | None, _own_file("The text encoding, if not UTF-8.", "NAME")]
Columns = Annotated[list[str] | None, _own_file("Names for a file without a header.", "COL...")]
Overwrite = Annotated[
    bool, _running("Delete another study in --out, instead of setting it aside.", "--overwrite")
]
Threads = Annotated[
    int | None, _running("By default, OMP_NUM_THREADS or one per core.", metavar="N")
]
Quiet = Annotated[bool, _running("Hide progress and notices.", "--quiet")]


def _load_plugins(files: list[Path] | None) -> list[Path] | None:
    plugins.load_files(files or [])
    return files


# Parsing the flag loads the files, so a command only has to declare it.
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE...",
        help="Python files that register your own components.",
        callback=_load_plugins,
        rich_help_panel="Running",
    ),
]


@dataclass
class DataFlags:
    data: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|PATH", help="A data set, a file or a ready split. By default ml-1m."
        ),
    ] = None
    item: Annotated[str | None, _own_file("The item column.")] = None
    user: Annotated[str | None, _own_file("The user column.")] = None
    time: Annotated[str | None, _own_file("The time column, to split by.")] = None
    columns: Columns = None
    sep: Separator = None
    encoding: Encoding = None

    def spec(self) -> DataSpec:
        flags = given(**asdict(self))
        return DataSpec.checked("data", {"source": flags.pop("data", None), **flags})


@dataclass
class ClickFlags(DataFlags):
    label: Annotated[str | None, _own_file("The column that says whether it was a click.")] = None
    valid: Annotated[Path | None, _own_file("Validation rows.", "FILE")] = None
    test: Annotated[Path | None, _own_file("Test rows.", "FILE")] = None
    numeric: Annotated[list[str] | None, _own_file("Columns of quantities.", "COL...")] = None
    multi: Annotated[list[str] | None, _own_file("Columns of a|b|c lists.", "COL...")] = None
    drop: Annotated[list[str] | None, _own_file("Columns to leave out.", "COL...")] = None


@dataclass
class InteractionFlags(DataFlags):
    rating: Annotated[str | None, _own_file("A rating column to filter by.")] = None
    min_rating: Annotated[float | None, _own_file("The lowest rating kept (4).", "X")] = None


@dataclass
class RuntimeFlags:
    device: Annotated[str, _running("Where to compute.", metavar="auto|cpu|cuda[:N]")] = "auto"
    threads: Threads = None
    quiet: Quiet = False

    def runtime(self) -> Runtime:
        return Runtime.choose(self.device, self.threads)


@dataclass
class RunFlags(RuntimeFlags):
    out: Annotated[Path | None, _running("By default, a folder under results/.", metavar="DIR")] = (
        None
    )
    seeds: Annotated[int, _running("Run seeds 0 to N-1.", metavar="N")] = 1
    overwrite: Overwrite = False
    plugin: Plugins = None
