import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def rows(block):
    page = (ROOT / "docs" / "speed.md").read_text("utf-8")
    table = re.search(rf"<!-- {block} -->(.*?)<!-- end -->", page, re.DOTALL)[1]
    lines = [line.strip("|").split("|") for line in table.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line] for line in lines[2:]]


def ratio(block, name):
    return next(row[2] for row in rows(block) if row[0] == name)


def test_the_readme_quotes_the_ratios_of_the_speed_page():
    readme = " ".join((ROOT / "README.md").read_text("utf-8").split())
    throughput = ratio("training", "recbench at FuxiCTR's rate, fp32")
    to_equal_auc = ratio("accuracy", "recbench, FuxiCTR's settings")
    als = sorted(float(cell) for row in rows("als") for cell in row[-2:])
    assert f"trains {throughput} times as many simulated rows" in readme
    assert f"the same AUC {to_equal_auc} times as fast" in readme
    assert f"train {als[0]} to {als[-1]} times as fast" in readme
