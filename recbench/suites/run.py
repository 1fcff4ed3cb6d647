"""Runs a suite, or lists what running it would do."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path

from recbench.audit.base import AuditOptions
from recbench.audit.judge.options import JudgeOptions
from recbench.benchmarks.leaderboard.merge import merge_and_write, write_suite_report
from recbench.benchmarks.leaderboard.options import ReportOptions
from recbench.errors import RecbenchError
from recbench.report.model import Report
from recbench.runs.cells import describe, run_serially
from recbench.runs.cluster.connect import Cluster, cell_runtime
from recbench.runs.execute import run_studies
from recbench.runs.plan import Study, plan_study
from recbench.runs.tuning import tune_study
from recbench.store.destination import marked_unfinished
from recbench.suites.file import Suite, naming, read_suite
from recbench.suites.options import SuiteOptions


def run_suite(options: SuiteOptions, command: str) -> Report:
    """The merged report of its runs, with each check's verdict, and the worst status of all."""
    suite = read_suite(options.suite, options.only or None)
    audits = suite.audits(options.folder, options.overwrite)
    judges = [audit for audit in audits if isinstance(audit, JudgeOptions)]
    judged = [judge.out for judge in judges if judge.out]
    with marked_unfinished(judged):
        trained = _train(suite, options, command)
    for judge in judges:
        _run_audit(judge, command)
    if (trained or judged) and options.only:
        report = merge_and_write(ReportOptions(folders=(*trained, *judged)))
    elif trained or judged:
        report = write_suite_report([*trained, *judged], options.folder, options.overwrite)
    else:
        report = Report(f"Suite {options.suite.name}", "It has checks, and no leaderboard.")

    for check in audits[len(judges) :]:
        answer = _run_audit(check, command)
        status = check.exit_status(answer)
        report.status = max(report.status, status)
        # Warnings are printed first, where the reason for a failure belongs.
        (report.warnings if status else report.notes).append(f"{_name(check)}: {answer.verdict}")
    return report


def _train(suite: Suite, options: SuiteOptions, command: str) -> list[Path]:
    """Run the studies, and give their folders."""
    is_shared = options.workers or options.scheduler
    cluster = Cluster(options.workers, options.scheduler, suite.plugins) if is_shared else None
    studies = _studies(suite, options, command)
    with closing(cluster) if cluster else nullcontext(run_serially) as executor:
        return [folder for _, folder in run_studies(studies, executor)]


def _run_audit(audit: AuditOptions, command: str) -> Report:
    with naming(_name(audit)):
        return audit.run(command)


def _name(audit: AuditOptions) -> str:
    return audit.out.name if audit.out else audit.name


def list_work(options: SuiteOptions) -> Iterator[str]:
    """The lines of `--dry-run`."""
    suite = read_suite(options.suite, options.only or None)
    cells, left, refused = 0, 0, []
    for study in _studies(suite, options, ""):
        try:
            planned = plan_study(study)
        except RecbenchError as error:
            refused.append(f"{study.out}: {error}")
            continue
        yield str(study.out)
        if trials := tune_study(planned, None):
            yield f"  to do  {trials} trials or more"
        missing = {job.key for job in (planned.jobs if trials else planned.missing)}
        for job in planned.jobs:
            yield f"  {'to do' if job.key in missing else 'done '}  {describe(job.cell)}"
        cells, left = cells + len(planned.jobs), left + len(missing)
    for audit in suite.audits(options.folder):
        yield from (str(audit.out), f"  to do  {audit.name}")
    yield f"{cells} cells: {cells - left} done, {left} to do."
    if refused:
        raise RecbenchError("\n".join(["These studies cannot run yet.", *refused]))


def _studies(suite: Suite, options: SuiteOptions, command: str) -> list[Study]:
    threads = options.threads or suite.threads
    runtime = cell_runtime(options.device, threads, options.workers, bool(options.scheduler))
    return suite.studies(runtime, options.folder, command, options.overwrite)
