"""Columns of probabilities in one table."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from recbench import progress
from recbench.audit.by_period import by_period
from recbench.audit.compare.decision import require_known
from recbench.audit.compare.options import CompareOptions
from recbench.audit.compare.pairs import Measurements, Pair
from recbench.audit.compare.segments import Segments
from recbench.audit.predictions_file import PredictionsFile, TruthColumns, read_predictions
from recbench.data.formats.text_table import TextTable
from recbench.errors import RecbenchError
from recbench.evaluation.estimates import (
    CLICK_METRICS,
    ScoredRows,
    UngroupedTruth,
    click_estimates,
    click_metrics,
    user_metrics,
)
from recbench.evaluation.metrics.requests import REQUEST_METRICS
from recbench.evaluation.reliability import reliability
from recbench.options import DEFAULT_ALPHAS
from recbench.runtime import available_memory, require_memory
from recbench.text import listed

MEMORY_PER_ROW, MEMORY_PER_COLUMN = 180, 8
FLAGS = (
    *("label", "baseline", "candidate", "user", "weight", "negative_rate", "request"),
    *("segments", "numeric", "multi", "time", "period"),
)


def of_columns(options: CompareOptions) -> Measurements:
    options.allow_only("columns of probabilities", *FLAGS)
    options.require("baseline", "candidate")
    alphas, baseline = options.alpha or DEFAULT_ALPHAS, str(options.baseline)
    known = [*CLICK_METRICS, *REQUEST_METRICS, *user_metrics(alphas)]
    require_known(known, options.tolerance, options.gate)
    options.require_time()
    for name in {*options.numeric, *options.multi} - set(options.segments):
        raise RecbenchError(f"--numeric and --multi describe --segments, which lacks {name!r}.")
    table = options.open(options.data[0])
    file, workers = _read(table, options, options.candidate)
    truth = _truth(file, options)
    systems = {name: {0: ScoredRows(truth, scores)} for name, scores in file.scores.items()}
    periods = by_period(systems, options.period, baseline) if options.time else None
    notes = [*file.notes, *_notes_on_users(truth, options)]

    apart = _needing_their_own_rows(file, options.candidate, baseline)
    together = [name for name in options.candidate if not any(name in own for own in apart)]
    pairs = _pairs(file, truth, together, options, workers) if together else []
    drawn = {} if options.out is None else file.scores
    with ThreadPoolExecutor(workers) as pool:
        bins = pool.map(partial(reliability, truth), drawn.values())
        curves = dict(zip(drawn, bins, strict=True))
    for candidates in apart:
        own, workers = _read(table, options, candidates)
        pairs += _pairs(own, _truth(own, options), candidates, options, workers)
        notes.append(
            f"The decision on {listed(candidates)} is from {len(own.truth.labels):,} rows: it "
            "keeps those that only other candidates lack."
        )
    pairs.sort(key=lambda pair: options.candidate.index(pair.candidate))
    return Measurements(table.path.name, pairs, truth.sizes(), notes, curves, periods)


def _read(
    table: TextTable, options: CompareOptions, candidates: Sequence[str]
) -> tuple[PredictionsFile, int]:
    """The rows that these and the baseline have scored, and how many to score at once."""
    names = [str(options.baseline), *candidates]
    columns = len(names) + len(options.segments) + bool(options.time)
    needed = table.estimated_rows() * (MEMORY_PER_ROW + MEMORY_PER_COLUMN * columns)
    require_memory(needed, f"Comparing on {table.path}", "Compare on a sample of the users.")
    # NumPy lets two systems be scored at once, which takes nearly twice the memory.
    workers = min(2, pa.cpu_count()) if 2 * needed < available_memory() else 1
    return read_predictions(table, TruthColumns.of(options), names), workers


def _needing_their_own_rows(
    file: PredictionsFile, candidates: Sequence[str], baseline: str
) -> list[list[str]]:
    """In groups that have the same rows. Another's empty scores could hide where these lose."""
    left_out, empty = file.rows - len(file.truth.labels), file.empty
    affected = [
        name
        for name in candidates
        if left_out > max(empty[name], empty[baseline])
        if any(empty[other] for other in candidates if other != name)
    ]
    complete = [name for name in affected if not empty[name]]
    return [*filter(None, [complete]), *([name] for name in affected if empty[name])]


def _truth(file: PredictionsFile, options: CompareOptions) -> UngroupedTruth:
    truth = UngroupedTruth.of(file.truth)
    if options.alpha and truth.users is None:
        raise RecbenchError("--alpha is a share of the users, so it needs --user COL.")
    for name in {*options.gate, *options.tolerance} & {m.name for m in REQUEST_METRICS}:
        if truth.requests is None:
            raise RecbenchError(f"{name} is about requests, so it needs --request COL.")
    return truth


def _pairs(
    file: PredictionsFile,
    truth: UngroupedTruth,
    candidates: Sequence[str],
    options: CompareOptions,
    workers: int,
) -> list[Pair]:
    baseline, metrics = str(options.baseline), click_metrics(truth, options.alpha or DEFAULT_ALPHAS)
    scores = {name: file.scores[name] for name in (baseline, *candidates)}
    with ThreadPoolExecutor(workers) as pool:
        scored = pool.map(partial(click_estimates, truth, metrics=metrics), scores.values())
        found = dict(zip(scores, progress.track(scored, "Scoring", len(scores)), strict=True))
    rows = {name: {0: ScoredRows(truth, own)} for name, own in scores.items()}
    segments = Segments(truth)
    pairs = [Pair(name, baseline, found[name], found[baseline]) for name in candidates]
    for pair in pairs:
        empty = file.empty[pair.candidate], file.empty[baseline]
        pair.check_empty_scores(*empty, len(truth.labels), file.rows)
        more = file.empty_clicks[pair.candidate] - file.empty_clicks[baseline]
        pair.check_unscored_clicks(more, file.clicks)
        pair.check_unscored_segments(file.empty_in_segments)
        pair.segments, pair.rows = segments, (rows[pair.candidate], rows[baseline])
    return pairs


def _notes_on_users(truth: UngroupedTruth, options: CompareOptions) -> list[str]:
    if truth.owners is None:
        return ["Rows are taken as independent. If users have several rows, give --user COL."]
    notes = []
    if truth.users is None:
        notes.append("Requests are taken as independent. If users make several, give --user COL.")
    if options.negative_rate not in (None, 1):
        notes.append(
            "The metrics within users and requests describe the sampled log, where these may have "
            "lost all their non-clicks, and not the full traffic. For them, sample whole users."
        )
    return notes
