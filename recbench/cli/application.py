"""Builds the Typer application."""

import typer

from recbench.cli.commands import COMMANDS
from recbench.cli.parsing import Command, expand_groups

app = typer.Typer(
    help="When can a click model be trusted, and how do the worst-served users fare?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, function in COMMANDS.items():
    app.command(name, cls=Command)(expand_groups(function))
