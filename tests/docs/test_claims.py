from pathlib import Path

import claims
import pytest
from published import claim_pages, questions, result_pages
from published.questions import AUC_90, BASELINES
from published.studies import Study
from published.verdicts import FAILS, HOLDS, ONE_SEED, UNDECIDED, WITHHELD, beats

from recbench.store.records import COLLAPSED, Run
from recbench.store.run_folder import RunFolder

RUNS = Path(__file__).parents[1] / "runs"
OLD = RunFolder(RUNS / "format-2-excerpts/selective-avazu").read()


@pytest.mark.parametrize("page", claims.PAGES)
def test_the_published_figures_are_those_of_the_reference_results(page):
    text = (claims.ROOT / page).read_text("utf-8")
    assert text == claims.filled(page), "run python benchmarks/claims.py"


def test_every_table_has_a_place():
    pages = "".join((claims.ROOT / page).read_text("utf-8") for page in claims.PAGES)
    assert sorted(name for _, name, _ in claims.PLACE.findall(pages)) == sorted(claims.blocks())


def collapsed(method):
    notes = {"notes": [COLLAPSED]}
    records = [
        r.model_copy(update=notes) if (r.method, r.seed) == (method, 2) else r for r in OLD.records
    ]
    return Study("old", Run(OLD.info, records))


def test_no_verdict_rests_on_one_seed():
    one = Study("old", Run(OLD.info, [record for record in OLD.records if record.seed == 0]))
    assert beats(Study("old", OLD), "pru", ["sngp"], AUC_90).word == HOLDS
    assert beats(one, "pru", ["sngp"], AUC_90) == ONE_SEED


@pytest.mark.parametrize(
    ("fallen", "name", "rivals", "word"),
    [
        ("pru-unpenalised", "pru", ["sngp"], WITHHELD),
        ("sngp", "pru", ["sngp"], WITHHELD),
        ("sngp", "pru", ["sngp", "ddu"], WITHHELD),
        ("sngp", "pru", ["ddu"], HOLDS),
        ("sngp", "pru", BASELINES, UNDECIDED),
        ("sngp", "entropy", ["sngp", "margin"], FAILS),
    ],
)
def test_no_verdict_rests_on_a_collapsed_network(fallen, name, rivals, word):
    assert beats(collapsed(fallen), name, rivals, AUC_90).word == word


def test_an_old_and_a_new_study_are_told_apart_and_never_added_up():
    names = {"pru-unpenalised": "pru:m=3", "ddu-unpenalised": "ddu"}
    records = [r.model_copy(update={"method": names.get(r.method, r.method)}) for r in OLD.records]
    today = {"format_version": 3, "versions": {"code": "abc"}}
    studies = [Study("old", OLD), Study("new", Run(OLD.info.model_copy(update=today), records))]
    line = claim_pages.claims_table(questions.PRU[1:2], studies).splitlines()[-1]
    assert "| **holds** in 1<br>0.2.0's PRU without the penalty: **holds** in 1 |" in line
    assert "--only new" in line
    assert "of 1 study, and loses" in claim_pages.findings(studies)
    old, new = result_pages.provenance(studies, []).splitlines()[2:]
    assert "slopes=row" in old and "without the penalty" in old and " ran " not in new


def test_each_figure_of_the_paper_stands_beside_its_own_method_and_column():
    lines = result_pages.selective([Study("old", OLD)]).splitlines()
    rows = {cells[1]: cells[2:] for line in lines if len(cells := line.split("|")) > 3}
    assert rows[" SNGP "][1] == " -122.7 *(-108.43)* "
    assert rows[" PRU (m=3) "][1] == " – *(73.34)* "
