"""A run's leaderboard: its tables, and the footer that says how they were measured."""

import unicodedata
from dataclasses import dataclass

from recbench.report import layouts
from recbench.report.learning import with_summaries
from recbench.report.table import DAGGER, SEEDS_FOR_STARS, STAR, Table, grouped
from recbench.store.records import DataInfo, Record, Run, RunInfo

TITLES = {
    "selective": "Selective prediction",
    "ood": "Out-of-distribution detection",
    "active": "Active learning",
    "safer": "Worst-served users",
}
MOST_NOTES_FROM_CELLS = 6
MOST_NAMES_IN_A_NOTE = 4

UNITS = {
    "selective": "AUC-90 is the change in AUC, in basis points, when the 90% least uncertain rows "
    "are kept; likewise the others.",
    "ood": "AUROC says how well uncertainty tells held-out rows from the others; 0.5 is chance.",
    "active": "Gain is over the method's own start, in basis points. Area is the mean AUC along "
    'the curve. The "To" columns count acquired labels.',
    "safer": "α is the share of users averaged, worst-served first; α=1.0 is all of them.",
}


@dataclass(frozen=True)
class Leaderboard:
    run: Run
    title: str
    tables: list[Table]
    footer: list[str]

    @property
    def data(self) -> str:
        return data_label(self.run.info.data)


def leaderboard(run: Run, source: str = "") -> Leaderboard:
    """`source` tells apart leaderboards that would otherwise have one title."""
    run = with_summaries(run)
    info, tables = run.info, layouts.tables(run)
    title = f"{TITLES[info.benchmark]} on {data_label(info.data)}"
    is_timed = any(m.metric == "latency_ms_per_1k" for r in run.records for m in r.measures)
    footer = [
        UNITS[info.benchmark],
        *(["Latency is per 1,000 rows."] if is_timed else []),
        *_legend(tables),
        *_counts(info),
        *info.data.notes,
        *info.notes,
        *_from_cells(run.records),
        _machine(info),
    ]
    title += f", from {source}" if source else ""
    return Leaderboard(run, title, tables, list(dict.fromkeys(footer)))


def data_label(data: DataInfo) -> str:
    return f"{data.name} ({data.caveat})" if data.caveat else data.name


def one_line(text: str) -> str:
    """Text without the line breaks and control codes that would break a table or a terminal."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Zl", "Zp") else c for c in text)


def _legend(tables: list[Table]) -> list[str]:
    rows = [row for table in tables for row in table.rows]
    entries = [entry for row in rows for entry in row.entries]
    seeds = sorted({row.seeds for row in rows}) or [1]
    sentences = ["Bold is the best of its column, controls included."]
    if seeds[-1] > 1:
        count = seeds[0] if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
        sentences.append(f"Values are the mean ± standard deviation over {count} seeds.")
    if any(entry.interval for entry in entries):
        sentences.append(
            "Brackets are 95% paired bootstrap intervals for one seed: they cover test sampling "
            "only, not training."
        )
    elif seeds[-1] == 1:
        sentences.append("Values are from one seed.")
    if seeds[-1] < SEEDS_FOR_STARS:
        return [" ".join(sentences)]
    return [
        " ".join(sentences),
        f"{STAR} The best method beats the best other method of the paper (Welch's two-sided "
        f"t-test, p < 0.05; variants of a method count as one). {DAGGER} It beats the best "
        "control too.",
    ]


def _counts(info: RunInfo) -> list[str]:
    if info.benchmark in ("ood", "active") and info.notes:
        return []  # their own notes give the sizes, which vary with the holdout or the step
    counts = ", ".join(f"{name} {count:,}" for name, count in info.data.counts.items())
    return [f"Data: {counts}."] if counts else []


def _from_cells(records: list[Record]) -> list[str]:
    failures = _attributed([(f"failed: {r.error}", r) for r in records if r.error], records, " ")
    notes = _attributed([(note, r) for r in records for note in r.notes], records, ": ")
    shown = []
    for kind, lines in (("failures", failures), ("notes", notes)):
        shown += lines[:MOST_NOTES_FROM_CELLS]
        if lines[MOST_NOTES_FROM_CELLS:]:
            shown.append(f"records.jsonl has {len(lines) - MOST_NOTES_FROM_CELLS} more {kind}.")
    return shown


def _attributed(said: list[tuple[str, Record]], records: list[Record], joint: str) -> list[str]:
    """Each text once, after the names of the cells that said it."""
    several_models = len({record.model for record in records if record.method}) > 1

    def name(record: Record) -> str:
        if record.task == "map":
            return f"the t-SNE map of {record.model}"
        if record.method and several_models:
            return f"{record.method} on {record.model}"
        return record.method or record.model

    lines = []
    for text, cases in grouped(said, lambda case: case[0]).items():
        names = list(dict.fromkeys(name(record) for _, record in cases))
        if (more := len(names) - MOST_NAMES_IN_A_NOTE) > 1:
            names[MOST_NAMES_IN_A_NOTE:] = [f"and {more} others"]
        lines.append(", ".join(names) + joint + text)
    return lines


def _machine(info: RunInfo) -> str:
    threads = info.options.get("threads")
    parts = [
        f"recbench {info.versions.get('recbench', '')}".strip(),
        info.hardware.get("gpu") or info.hardware.get("cpu"),
        threads and f"{threads} thread{'s' if threads > 1 else ''}",
    ]
    return ", ".join(filter(None, parts)) + "."
