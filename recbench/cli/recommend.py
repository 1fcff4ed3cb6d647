from pathlib import Path
from typing import Annotated

import typer

from recbench import progress
from recbench.cli.flags import Columns, Encoding, Plugins, Quiet, Separator, Threads
from recbench.data.spec import DataSpec
from recbench.runtime import Runtime


def recommend(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from fit --model.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Histories: user-item pairs.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    k: Annotated[int, typer.Option("--k", metavar="K", min=1, help="Items for each user.")] = 10,
    coverage: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Flag all but this share of users for a fallback."),
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="COL", help="The user column, if not named as for fit.")
    ] = None,
    item: Annotated[
        str | None, typer.Option(metavar="COL", help="The item column, if not named as for fit.")
    ] = None,
    columns: Columns = None,
    sep: Separator = None,
    encoding: Encoding = None,
    threads: Threads = None,
    quiet: Quiet = False,
    plugin: Plugins = None,
) -> None:
    """Rank unseen items for the users of a file, whether or not the model was fitted on them."""
    from recbench.serving.output import check_output

    check_output(out, file, model)
    from recbench.serving.ranking_model import RankingModel
    from recbench.serving.recommending import recommend_file

    spec = DataSpec(
        source=str(file),
        user=user,
        item=item,
        columns=tuple(columns or ()),
        sep=sep,
        encoding=encoding,
    )
    with progress.showing(not quiet), Runtime.choose("cpu", threads).applied():
        recommend_file(RankingModel.load(model), spec, k, out, coverage)
