"""Print a script's table and, with --publish, put it in its place in docs/speed.md."""

import argparse
import re
from pathlib import Path

from recbench.runtime import processor, usable_cores

PAGE = Path(__file__).parents[2] / "docs" / "speed.md"


def parser_for(docstring: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=docstring.splitlines()[0])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--publish", action="store_true", help="update docs/speed.md")
    return parser


def show(name: str, table: str, arguments: argparse.Namespace) -> None:
    """The page marks the place with the comments <!-- name --> and <!-- end -->."""
    import torch

    from recbench.models.click.backbone import has_bf16

    vectors = torch.backends.cpu.get_cpu_capability()
    machine = f"{processor()} ({vectors}, {'with' if has_bf16('cpu') else 'no'} bf16)"
    text = f"{table}\n\nMeasured on {machine}, with `--threads {arguments.threads}`.\n"
    print(text, flush=True)
    if arguments.publish:
        place = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
        page, places = place.subn(lambda _: f"\n{text}\n", PAGE.read_text("utf-8"), 1)
        if not places:
            raise SystemExit(f"{PAGE} must mark a place for {name}.")
        PAGE.write_text(page, "utf-8")
