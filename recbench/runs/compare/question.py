"""Tells the three kinds of input apart, and draws up the findings."""

from collections.abc import Sequence
from pathlib import Path

from recbench.errors import RecbenchError
from recbench.evaluation.compare.verdicts import contrasts
from recbench.report.compare import compare_findings
from recbench.report.findings import Findings
from recbench.runs.compare.columns import of_columns
from recbench.runs.compare.options import FORMS, CompareOptions, Evidence
from recbench.runs.questions import Asking, Source
from recbench.store.ownership import holds_run


def compare(sources: Sequence[Source], options: CompareOptions, asking: Asking) -> Findings:
    found = _evidence(sources, options, asking)
    lines = contrasts(found.pairs, options.tolerance)
    return compare_findings(lines, found.subject, found.sizes, found.notes, found.curves)


def _evidence(sources: Sequence[Source], options: CompareOptions, asking: Asking) -> Evidence:
    paths = [source for source in sources if isinstance(source, Path)]
    for path in paths:
        if not path.exists():
            raise RecbenchError(f"There is no file or folder {path}.")
    are_folders = len(paths) == len(sources) and all(path.is_dir() for path in paths)
    is_for_tables = options.label or options.truth or options.rank
    if are_folders and (not is_for_tables or any(map(holds_run, paths))):
        from recbench.runs.compare.stored import of_runs

        return of_runs(paths, options)
    if options.truth or options.rank:
        from recbench.runs.compare.lists import of_lists

        return of_lists(paths, options, asking)
    if len(sources) > 1:
        raise RecbenchError(
            f"Probabilities are compared in one table, with a column for each system. {FORMS}"
        )
    return of_columns(asking.open(sources[0]), options)
