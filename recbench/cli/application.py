"""Builds the Typer application."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from recbench import registry
from recbench.cli.benchmark import command_of
from recbench.cli.commands import COMMANDS
from recbench.cli.parsing import Command, expand_groups


class _Commands(TyperGroup):
    """A benchmark's flags come from its class, which is loaded only once it is named."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if entry := registry.entries("benchmark").get(args[0]):
            alone = typer.Typer(add_completion=False)
            _add(alone, entry.name, command_of(entry.load()), entry.summary)
            self.add_command(typer.main.get_command(alone), entry.name)
        return super().resolve_command(ctx, args)


def _add(to: typer.Typer, name: str, function: Callable[..., None], help: str | None) -> None:
    to.command(name, cls=Command, help=help)(expand_groups(function))


app = typer.Typer(
    cls=_Commands,
    help="When can a click model be trusted, and how do the worst-served users fare?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for entry in registry.entries("benchmark").values():
    _add(app, entry.name, lambda: None, entry.summary)  # only to be listed
for name, function in COMMANDS.items():
    _add(app, name, function, None)
