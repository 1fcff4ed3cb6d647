"""The summaries of active learning, which compare a cell's curve with other cells'."""

import math

from recbench.evaluation.metrics import curves
from recbench.report.glossary import TEST_SETS
from recbench.store.records import Measure, Record, Run, measure

NOT_REACHED = "not reached"


def with_summaries(run: Run) -> Run:
    """The run, with the summaries of its learning curves added to its records' measures."""
    if run.info.benchmark != "active":
        return run
    cells = {(record.model, record.method, record.seed): record for record in run.records}

    def summarised(record: Record) -> Record:
        ceiling, random = (cells.get((record.model, m, record.seed)) for m in ("ceiling", "random"))
        added = [m for on in TEST_SETS for m in _summaries(record, on, ceiling, random)]
        return record.model_copy(update={"measures": record.measures + added})

    return Run(run.info, list(map(summarised, run.records)))


def curve(record: Record, test_set: str) -> list[Measure]:
    """The AUC at each step, in order. The ceiling's curve is one point."""
    steps = [m for m in record.measures if m.metric == f"auc_{test_set}"]
    return sorted(steps, key=lambda m: int(m.setting.partition("=")[2] or 0))


def _summaries(
    record: Record, test_set: str, ceiling: Record | None, random: Record | None
) -> list[Measure]:
    steps = curve(record, test_set)
    if not steps:
        return []
    ends = {"start_auc": steps[0], "final_auc": steps[-1]}
    if record.task == "ceiling":
        found = [steps[-1]._replace(metric="final_auc")]
    else:
        found = [step._replace(metric=metric) for metric, step in ends.items()]
        found += _progress(record.plot["labels"], steps, _last(ceiling, test_set))
        if (target := _last(random, test_set)) is not None:
            found.append(_labels("labels_to_random", record.plot["labels"], steps, target))
    return [m._replace(metric=f"{m.metric}_{test_set}", setting="") for m in found]


def _progress(labels: list[float], steps: list[Measure], ceiling: float | None) -> list[Measure]:
    scores = _scores(steps)
    start = scores[0]
    why = _reason(steps, "no labels were acquired")
    found = [
        measure("gain_bps", 1e4 * (scores[-1] - start), undefined=why),
        measure("curve_area", curves.area(labels, scores), undefined=why),
    ]
    if ceiling is not None:
        to_gap = _labels("labels_to_gap95", labels, steps, start + 0.95 * (ceiling - start))
        if ceiling <= start:
            to_gap = Measure(to_gap.metric, "", None, reason="the start is above the ceiling")
        found += [_labels("labels_to_ceiling95", labels, steps, 0.95 * ceiling), to_gap]
    return found


def _labels(metric: str, labels: list[float], steps: list[Measure], target: float) -> Measure:
    needed = curves.labels_to_reach(labels, _scores(steps), target)
    return measure(metric, needed, undefined=_reason(steps, NOT_REACHED))


def _scores(steps: list[Measure]) -> list[float]:
    return [math.nan if step.value is None else step.value for step in steps]


def _reason(steps: list[Measure], otherwise: str) -> str:
    return next((step.reason for step in steps if step.value is None), otherwise)


def _last(record: Record | None, test_set: str) -> float | None:
    steps = curve(record, test_set) if record else []
    return steps[-1].value if steps else None
