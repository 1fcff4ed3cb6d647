"""Write the tables of results/ and docs/claims.md, and the README's findings.

python benchmarks/claims.py
"""

import re
from functools import cache
from pathlib import Path

from published import claim_pages, questions, result_pages
from published.studies import read_studies

from recbench.suites.file import read_suite

ROOT = Path(__file__).parents[1]
PAGES = "README.md", "docs/claims.md", "results/README.md", "results/verdicts.md"
PLACE = re.compile(r"(<!-- ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@cache
def blocks(folder: Path = ROOT / "results/reference") -> dict[str, str]:
    studies = read_studies(folder)
    suite = read_suite(ROOT / "benchmarks/reference.toml", only=())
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
        "studies": result_pages.provenance(studies, suite.folders),
    }


def filled(page: str) -> str:
    """The page marks each place with the comments <!-- name --> and <!-- end -->."""
    text = (ROOT / page).read_text("utf-8")
    return PLACE.sub(lambda m: f"{m[1]}\n{blocks()[m[2]]}\n\n{m[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        (ROOT / page).write_text(filled(page), "utf-8")
