from pathlib import Path

import claims
import pytest
from published import claim_pages, questions, result_pages
from published.questions import AUC_90, BASELINES
from published.studies import Study
from published.verdicts import (
    ALL_ZERO,
    FAILS,
    HOLDS,
    ONE_SEED,
    UNDECIDED,
    WITHHELD,
    beats,
    most_fall,
    nears_ceiling,
)

from recbench.store.records import COLLAPSED, Run
from recbench.store.run_folder import RunFolder

RUNS = Path(__file__).parents[1] / "runs"
_INFO, _RECORDS = RunFolder(RUNS / "format-2-excerpts/selective-avazu").read()
# The stored ablations stand in for the methods, which are what the claims name.
_NAMES = {"pru-unpenalised": "pru:m=3", "ddu-unpenalised": "ddu"}
RUN = Run(
    _INFO, [r.model_copy(update={"method": _NAMES.get(r.method, r.method)}) for r in _RECORDS]
)


@pytest.mark.parametrize("page", claims.PAGES)
def test_the_published_figures_are_those_of_the_reference_results(page):
    text = (claims.ROOT / page).read_text("utf-8")
    assert text == claims.filled(page), "run python benchmarks/claims.py"


def test_every_table_has_a_place():
    pages = "".join((claims.ROOT / page).read_text("utf-8") for page in claims.PAGES)
    assert sorted(name for _, name, _ in claims.PLACE.findall(pages)) == sorted(claims.blocks())


def collapsed(method, run=RUN):
    notes = {"notes": [COLLAPSED]}
    records = [
        r.model_copy(update=notes) if (r.method, r.seed) == (method, 2) else r for r in run.records
    ]
    return Study("avazu", Run(run.info, records))


def test_no_verdict_rests_on_one_seed():
    one = Study("avazu", Run(RUN.info, [record for record in RUN.records if record.seed == 0]))
    assert beats(Study("avazu", RUN), "pru", ["sngp"], AUC_90).word == HOLDS
    assert beats(one, "pru", ["sngp"], AUC_90) == ONE_SEED


@pytest.mark.parametrize(
    ("fallen", "name", "rivals", "word"),
    [
        ("pru:m=3", "pru", ["sngp"], WITHHELD),
        ("sngp", "pru", ["sngp"], WITHHELD),
        ("sngp", "pru", ["sngp", "ddu"], WITHHELD),
        ("sngp", "pru", ["ddu"], HOLDS),
        ("sngp", "pru", BASELINES, UNDECIDED),
        ("sngp", "entropy", ["sngp", "margin"], FAILS),
    ],
)
def test_no_verdict_rests_on_a_collapsed_network(fallen, name, rivals, word):
    assert beats(collapsed(fallen), name, rivals, AUC_90).word == word


def test_a_claim_counts_its_verdicts_and_shows_a_study_that_has_one():
    studies = [collapsed("ddu"), Study("whole", RUN)]
    claim = [claim for claim in questions.PRU if claim.text.startswith("PRU beats DDU")]
    line = claim_pages.claims_table(claim, studies, "").splitlines()[-1]
    assert "| **holds** in 1, **no verdict** in 1 |" in line and "--only whole" in line
    findings = claim_pages.findings([collapsed("pru:m=3"), studies[1]])
    assert "PRU cannot be told from all four of its paper's baselines in the one study" in findings


@pytest.mark.parametrize(("share", "word"), [(0.06, HOLDS), (0.045, UNDECIDED), (0.03, FAILS)])
def test_the_ceiling_is_neared_only_if_the_whole_interval_is_within_the_limit(share, word):
    assert nears_ceiling(published("active-extended-ml-1m"), "pru", share).word == word


def test_each_figure_of_the_paper_stands_beside_its_own_method_and_column():
    lines = result_pages.selective([Study("avazu", RUN)]).splitlines()
    rows = {cells[1]: cells[2:] for line in lines if len(cells := line.split("|")) > 3}
    assert rows[" SNGP "][1] == " -122.7 *(-108.43)* "
    assert rows[" PRU (m=5) "][1].startswith(" – *(")
    assert rows[" PRU (m=3) "][1].endswith(" *(73.34)* ")


def published(name):
    return Study(name, RunFolder(claims.ROOT / "results/reference" / name).read())


def test_a_rivals_verified_first_place_is_a_defeat_as_on_the_leaderboard(monkeypatch):
    asked = published("active-ml-1m"), "pru", BASELINES, questions.COLD_AREA
    assert beats(*asked).word == FAILS
    monkeypatch.setattr("published.verdicts._is_first", lambda *_: False)
    word, evidence = beats(*asked)
    assert word == UNDECIDED and evidence.endswith("not significant among 4 rivals")


def test_a_first_place_over_a_collapsed_network_is_no_defeat():
    study = collapsed("random", published("active-ml-1m").run)
    assert beats(study, "pru", BASELINES, questions.COLD_AREA).word == UNDECIDED


def test_no_verdict_rests_on_a_metric_that_is_zero_for_both():
    assert beats(published("safer-gowalla"), "safer2", ["ials"], questions.TAIL_RECALL) == ALL_ZERO


@pytest.mark.parametrize(
    ("names", "word"), [(["sngp"], HOLDS), (["sngp", "margin"], FAILS), (["random"], UNDECIDED)]
)
def test_most_rows_fall_only_if_over_half_of_their_intervals_do(names, word):
    assert most_fall(published("selective-ml-1m"), names, AUC_90).word == word
