"""The papers' tables as recbench reproduces them, the summary, and what each study is."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from published import paper
from published.markup import table
from published.questions import MEAN_RECALL, TAIL_NDCG, TAIL_RECALL, WITHOUT_CVAR
from published.studies import Study
from recbench.benchmarks.layout import grouped
from recbench.benchmarks.leaderboard import summary
from recbench.benchmarks.leaderboard.board import leaderboards
from recbench.benchmarks.leaderboard.report import PAPERS_OWN, build_report
from recbench.benchmarks.leaderboard.tuning_notes import failed_trials
from recbench.benchmarks.names import papers_name
from recbench.evaluation.metrics.base import Metric
from recbench.evaluation.metrics.learning import CommonArea, CommonGain, Gain
from recbench.evaluation.metrics.ood import Auroc
from recbench.evaluation.metrics.ranking import Ndcg, Recall
from recbench.evaluation.metrics.selective import AucGain, PraucGain
from recbench.evaluation.metrics.timings import Latency
from recbench.report.output import frame
from recbench.text import counted, listed

HEADLINE = "selective-widedeep-ml-1m"
"""The README's study: its data needs no preparing, and its table fits the first screen."""
NOT_RUN = "Not yet run."
TABLE_1 = *(AucGain.at(coverage=c) for c in (95, 90, 80)), PraucGain.at(coverage=90), Latency()
BACKBONES = "deepfm", "widedeep"
BESIDE = {
    "ml-1m": (paper.MOVIELENS_TAGS, "MovieLens tags, which is another data set"),
    "avazu": (paper.AVAZU, "all of Avazu, 40 million rows"),
}
TABLE_2 = "genre:1", "genre:3", "tag:1%"
ROW_TITLES = {WITHOUT_CVAR: "SAFER2, CVaR off", "ensemble": "5-ensemble"}


class Column(NamedTuple):
    study: Study
    metric: Metric
    papers: Mapping[str, str] = {}
    """The paper's figure for each of its methods."""


def selective(studies: Sequence[Study]) -> str:
    parts = []
    for data, own in grouped(_of(studies, "selective"), lambda study: study.data).items():
        figures, source = BESIDE.get(data, ({}, ""))
        columns = {}
        for study in own:
            first = BACKBONES.index(study.backbone) * len(TABLE_1)
            for at, metric in enumerate(TABLE_1):
                title = f"{papers_name(study.backbone)}<br>" * (at == 0) + metric.title
                # A table's titles are its keys, and the second backbone repeats the first's.
                columns[title + " " * first] = Column(study, metric, _nth(figures, first + at))
        beside = f"The paper's figures are for {source}. " * bool(source)
        parts += [f"### {own[0].data_title}", beside + _sources(own), _by_method(columns)]
    return "\n\n".join(parts) or NOT_RUN


def ood(studies: Sequence[Study]) -> str:
    columns = {}
    for study in (own := _of(studies, "ood")):
        for at, variant in enumerate(("", "noisy", "matched")):
            place = 2 * TABLE_2.index(study.holdout) + at
            figures = {} if variant == "matched" else _nth(paper.OOD, place)
            metric = Auroc.at(variant, holdout=study.holdout)
            columns[f"{study.title}<br>{variant or 'clean'}"] = Column(study, metric, figures)
    return _section(own, columns)


def active(studies: Sequence[Study]) -> str:
    parts = []
    for study in _of(studies, "active", "extended"):
        columns = {
            f"{kind.heading},<br>{items} items": Column(study, kind.at(items))
            for items in ("cold", "warm")
            for kind in (CommonArea, CommonGain, Gain)
        }
        budget = "It took {steps} steps of {step_size:,} labels.".format_map(study.options)
        parts += [f"{_sources([study])} {budget}", _by_method(columns)]
    return "\n\n".join(parts) or NOT_RUN


def ranking(studies: Sequence[Study]) -> str:
    parts, own = [], _of(studies, "ranking")
    titles = {
        "nDCG@all of the worst-served 30%": TAIL_NDCG,
        "Recall@20 of the worst-served 30%": TAIL_RECALL,
        "Recall@20 of all users": MEAN_RECALL,
    }
    for title, metric in titles.items() if own else ():
        parts += [f"### {title}", _by_method({s.title: Column(s, metric) for s in own})]
    return "\n\n".join([_sources(own), *parts]) if own else NOT_RUN


def untuned(studies: Sequence[Study]) -> str:
    parts = []
    for own in grouped(_of(studies, "untuned"), lambda study: study.data).values():
        columns = {}
        for place, study in enumerate(own):
            columns[f"{study.title}<br>nDCG@all, worst 30%"] = Column(study, TAIL_NDCG)
            columns["Recall@20, all" + " " * place] = Column(study, MEAN_RECALL)
        parts.append(_section(own, columns))
    return "\n\n".join(parts) or NOT_RUN


def sequential(studies: Sequence[Study]) -> str:
    parts, every = [], _of(studies, "sequential")
    for protocol, own in grouped(every, lambda study: study.options["protocol"]).items():
        columns = {}
        for place, study in enumerate(own):
            k = 10 if 10 in study.options["k"] else 20
            columns[f"{study.data_title}<br>{study.primary.title}"] = Column(study, study.primary)
            for name, kind in ("Recall", Recall), ("nDCG", Ndcg):
                columns[f"{name}@{k}" + " " * place] = Column(study, kind.at(k=k, alpha=1.0))
        parts += [f"### Protocol `{protocol}`", _section(own, columns)]
    return "\n\n".join(parts) or NOT_RUN


def ranks(studies: Sequence[Study]) -> str:
    """Only studies of one kind are averaged, and none that is untuned or has one seed."""
    parts = []
    whole = _of(studies, "selective", "ood", "active", "ranking", "sequential")
    fit = [study for study in whole if study.options["seeds"] > 1 and study.options["tune"]]
    for own in grouped(fit, lambda study: study.kind).values():
        boards = leaderboards([study.run for study in own], PAPERS_OWN)
        for found, systems in summary.across_data_sets(summary.summarise(boards)).items():
            alike = [s for s in own if papers_name(s.backbone) == found.backbone]
            rows: dict[str, dict[str, object]] = {}
            for system in systems:
                label = system.row.label
                fell = any(study.has_collapsed(label) for study in alike if label in study.rows)
                rows[_row_title(label) + " ‡" * fell] = {
                    "data sets": len(system.ranks),
                    "mean rank": f"{system.mean_rank:.1f}",
                    "best on": system.best,
                    "behind on": system.behind,
                }
            parts += [f"### {found.title}", table("", rows)]
    return "\n\n".join(parts) or NOT_RUN


def provenance(studies: Sequence[Study], wanted: Sequence[str]) -> str:
    rows: dict[str, dict[str, object]] = {}
    for study in studies:
        fallen = [_row_title(label) for label in study.rows if study.has_collapsed(label)]
        remarks = []
        if study.options["seeds"] == 1:
            remarks.append("With one seed, its leaderboard's marks are no verdict.")
        if "blend" in study.rows:
            remarks.append("Blend had no trials, and chose its own weights.")
        remarks += failed_trials(study.records)
        if fallen:
            remarks.append(f"A network collapsed in some or all seeds of {listed(fallen)}.")
        rows[study.link("", study.name)] = {
            "code": f"`{study.run.info.versions['code']}`",
            "seeds": study.options["seeds"],
            "trials": study.options["tune"],
            "remarks": " ".join(remarks),
        }
    done = {study.name for study in studies}
    missing = [f"`{name}`" for name in wanted if name not in done]
    return table("study", rows) + f"\n\nNot yet run: {', '.join(missing)}." * bool(missing)


def headline(studies: Sequence[Study]) -> str:
    study = next(study for study in studies if study.name == HEADLINE)
    printed = frame(build_report([study.run])).attrs["text"]
    command = f"recbench report results/reference/{study.name}"
    return f"`{command}` prints this:\n\n```text\n{printed}```"


def _of(studies: Sequence[Study], *kinds: str) -> list[Study]:
    return [study for study in studies if study.kind in kinds]


def _nth(figures: Mapping[str, str], place: int) -> dict[str, str]:
    return {label: line.split()[place] for label, line in figures.items()}


def _section(studies: Sequence[Study], columns: Mapping[str, Column]) -> str:
    return f"{_sources(studies)}\n\n{_by_method(columns)}" if studies else NOT_RUN


def _sources(studies: Sequence[Study]) -> str:
    said = (f"{study.link('')} ({counted(study.options['seeds'], 'seed')})" for study in studies)
    return f"Leaderboards: {'; '.join(said)}."


def _row_title(label: str) -> str:
    label = label.removesuffix(":passes=10").removesuffix(":members=5")
    return ROW_TITLES.get(label) or papers_name(label)


def _by_method(columns: Mapping[str, Column]) -> str:
    """The paper's rows come first, whether or not the studies have them."""
    labels = [label for column in columns.values() for label in column.papers]
    labels += [label for column in columns.values() for label in column.study.rows]
    rows = {
        title: {heading: _cell(title, column) for heading, column in columns.items()}
        for title in map(_row_title, labels)
    }
    return table("", rows)


def _cell(title: str, column: Column) -> str:
    study, metric, papers = column
    ours = [
        study.mean(label, metric).text + " ‡" * study.has_collapsed(label)
        for label in study.rows
        if _row_title(label) == title
    ]
    theirs = [f"*({figure})*" for label, figure in papers.items() if _row_title(label) == title]
    return " ".join([*(ours or ["–"]), *theirs])
