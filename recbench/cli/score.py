from pathlib import Path
from typing import Annotated

import typer

from recbench import progress
from recbench.cli.flags import Columns, Encoding, Plugins, RuntimeFlags, Separator
from recbench.data.spec import DataSpec


def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from fit --method.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Rows to score, of any number.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    flags: RuntimeFlags,
    coverage: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Add an abstain column that keeps about this share."),
    ] = None,
    prefix: Annotated[
        str, typer.Option(metavar="TEXT", help="Put this before the new columns' names.")
    ] = "",
    columns: Columns = None,
    sep: Separator = None,
    encoding: Encoding = None,
    plugin: Plugins = None,
) -> None:
    """Add a probability and an uncertainty to each row of a file."""
    from recbench.serving.output import check_output

    check_output(out, file, model)
    from recbench.serving.click_model import SavedClickModel
    from recbench.serving.scoring import score_file

    spec = DataSpec(source=str(file), columns=tuple(columns or ()), sep=sep, encoding=encoding)
    runtime = flags.runtime()
    with progress.showing(not flags.quiet), runtime.applied():
        score_file(SavedClickModel.load(model, runtime.device), spec, out, coverage, prefix)
