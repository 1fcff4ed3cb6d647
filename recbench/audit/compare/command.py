"""`recbench compare`: tells the three kinds of input apart, and decides."""

from collections.abc import Sequence
from pathlib import Path

from recbench.audit.compare.decision import decide
from recbench.audit.compare.options import FORMS, CompareOptions
from recbench.audit.compare.pairs import Measurements
from recbench.audit.compare.report import comparison_report
from recbench.errors import RecbenchError
from recbench.report.model import Report


def compare(options: CompareOptions) -> Report:
    found = _measurements(options)
    return comparison_report(found, decide(found.pairs, options.tolerance, options.gate))


def against_baseline(folders: Sequence[Path], baseline: Path) -> Report:
    """The gate of `report FOLDERS --baseline BASELINE`, which is one way to call `compare`."""
    options = {"data": [baseline, *folders], "baseline": str(baseline)}
    return compare(CompareOptions.checked("report", options))


def _measurements(options: CompareOptions) -> Measurements:
    """Each kind is imported only when it is met, so that a file is compared quickly."""
    paths = [source for source in options.data if isinstance(source, Path)]
    for path in paths:
        if not path.exists():
            raise RecbenchError(f"There is no file or folder {path}.")
    are_folders = len(paths) == len(options.data) and all(path.is_dir() for path in paths)
    are_lists = options.truth is not None or options.rank
    # A folder of Parquet files is a table too.
    is_for_tables = are_lists or options.label or options.candidate
    if are_folders and (not is_for_tables or _has_runs(paths)):
        from recbench.audit.compare.stored import of_runs

        return of_runs(paths, options)
    if are_lists:
        from recbench.audit.compare.lists import of_lists

        return of_lists(options)
    if len(options.data) > 1:
        raise RecbenchError(
            f"Probabilities are compared in one table, with a column for each system. {FORMS}"
        )
    from recbench.audit.compare.columns import of_columns

    return of_columns(options)


def _has_runs(folders: Sequence[Path]) -> bool:
    from recbench.store.run_folder import find_runs

    return any(map(find_runs, folders))
