"""Write the tables of results/ and docs/claims.md, and the README's findings.

python benchmarks/claims.py
"""

import re
import tomllib
from functools import cache
from pathlib import Path

from published import claim_pages, questions, result_pages
from published.studies import read_studies

ROOT = Path(__file__).parents[1]
PAGES = "README.md", "docs/claims.md", "results/README.md", "results/verdicts.md"
PLACE = re.compile(r"(<!-- ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def suite_folders() -> list[str]:
    """Read without `read_suite`, which needs the data."""
    suite = tomllib.loads((ROOT / "benchmarks/reference.toml").read_text("utf-8"))
    return [
        f"{study.get('name', study['benchmark'])}-{data}"
        for study in suite["study"]
        for data in (study["data"] if isinstance(study["data"], list) else [study["data"]])
    ]


@cache
def blocks(folder: Path = ROOT / "results/reference") -> dict[str, str]:
    studies = read_studies(folder)
    return {
        "headline": result_pages.headline(studies),
        "findings": claim_pages.findings(studies),
        "pru-claims": claim_pages.claims_table(questions.PRU, studies, "../results/"),
        "safer2-claims": claim_pages.claims_table(questions.SAFER2, studies, "../results/"),
        "controls": claim_pages.claims_table(questions.CONTROLS, studies, ""),
        "verdicts": claim_pages.every_verdict(studies),
        "selective": result_pages.selective(studies),
        "ood": result_pages.ood(studies),
        "active": result_pages.active(studies),
        "ranking": result_pages.ranking(studies),
        "untuned": result_pages.untuned(studies),
        "sequential": result_pages.sequential(studies),
        "ranks": result_pages.ranks(studies),
        "studies": result_pages.provenance(studies, suite_folders()),
    }


def filled(page: str) -> str:
    """The page marks each place with the comments <!-- name --> and <!-- end -->."""
    text = (ROOT / page).read_text("utf-8")
    return PLACE.sub(lambda m: f"{m[1]}\n{blocks()[m[2]]}\n\n{m[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        (ROOT / page).write_text(filled(page), "utf-8")
