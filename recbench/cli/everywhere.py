"""What holds for every command: `--debug`, and `~` in paths."""

from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from recbench.store.files import expand_home

# This only lists the flag in each command's help. `process.run` acts on it, wherever it stands.
DEBUG = Parameter(
    "debug",
    Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")],
)


def with_home(name: str, value: Any) -> Any:
    """A flag's value with `~` expanded in its paths, which a shell skips in `--out=~/results`."""
    if isinstance(value, list):
        return [with_home(name, item) for item in value]
    if isinstance(value, Path):
        return expand_home(value)
    # --data is text, because it may also be the name of a data set.
    is_path = name == "data" and isinstance(value, str) and value.startswith("~")
    return str(expand_home(value)) if is_path else value
