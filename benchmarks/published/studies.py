"""The stored studies, and what was really run in each."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from recbench.benchmarks.base import benchmark_named
from recbench.benchmarks.layout import grouped, joined
from recbench.benchmarks.names import papers_name
from recbench.benchmarks.seed_means import SeedMean
from recbench.evaluation.metrics.base import Metric
from recbench.store.records import COLLAPSED, Record, Run, name_of
from recbench.store.run_folder import RunFolder, find_runs

DATA_TITLES = {
    "ml-1m": "ML-1M",
    "avazu": "Avazu sample",
    "frappe-rebuilt": "Frappe rebuilt",
    "kuairand-pure": "KuaiRand",
    "ml-100k": "ML-100K",
    "lastfm": "Last.fm",
    "gowalla": "Gowalla",
    "amazon-cds": "Amazon CDs",
    "beauty": "Beauty",
    "sports": "Sports",
}
"""In the order of every table."""
KINDS = "selective", "ood", "active", "extended", "ranking", "untuned", "sequential"


@dataclass(frozen=True, eq=False)
class Study:
    name: str
    run: Run

    @property
    def options(self) -> dict:
        return self.run.info.options

    @property
    def data(self) -> str:
        return self.run.info.data.name

    @property
    def data_title(self) -> str:
        return DATA_TITLES.get(self.data, self.data)

    @property
    def kind(self) -> str:
        if self.name.startswith("active-extended"):
            return "extended"
        if self.run.info.benchmark != "safer":
            return self.run.info.benchmark
        if self.options["protocol"] != "users":
            return "sequential"
        return "ranking" if self.options["tune"] else "untuned"

    @property
    def backbone(self) -> str:
        return name_of(self.options.get("backbone", [""])[0])

    @property
    def holdout(self) -> str:
        return self.options.get("holdout", [""])[0]

    @property
    def title(self) -> str:
        detail = {
            "selective": papers_name(self.backbone),
            "ood": joined(self.holdout, "" if self.options["tune"] else "untuned"),
            "extended": "extended",
            "untuned": f"untuned, with {papers_name(list(self.rows)[-1])}",
            "sequential": f"protocol {self.options.get('protocol')}",
        }
        return joined(self.data_title, detail.get(self.kind, ""))

    @cached_property
    def records(self) -> list[Record]:
        records = benchmark_named(self.run.info.benchmark).summarised(self.run).records
        return [record for record in records if record.task == "score"]

    @cached_property
    def rows(self) -> dict[str, list[Record]]:
        """Each method's or model's records, one for each seed."""
        return grouped(self.records, lambda record: record.method or record.model)

    @cached_property
    def primary(self) -> Metric:
        tables = benchmark_named(self.run.info.benchmark).tables(self.records)
        return next(table.primary for table in tables if table.primary)

    def label(self, wanted: str) -> str | None:
        """The row of this very label or else, for a bare name, the first that has that name."""
        named = (label for label in self.rows if name_of(label) == wanted)
        return wanted if wanted in self.rows else next(named, None)

    def mean(self, label: str, metric: Metric) -> SeedMean:
        return SeedMean.of(metric, self.rows[label])

    def has_collapsed(self, label: str) -> bool:
        return any(n.startswith(COLLAPSED) for record in self.rows[label] for n in record.notes)

    def link(self, root: str, text: str = "") -> str:
        """`root` leads from the page to results/."""
        return f"[{text or self.title}]({root}reference/{self.name}/leaderboard.md)"


def read_studies(folder: Path) -> list[Study]:
    places = {name: place for place, name in enumerate(DATA_TITLES)}
    studies = [Study(path.name, RunFolder(path).read()) for path in find_runs(folder)]
    return sorted(
        studies, key=lambda s: (KINDS.index(s.kind), places.get(s.data, len(places)), s.title)
    )
