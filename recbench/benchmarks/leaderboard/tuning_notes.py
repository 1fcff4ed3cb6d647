"""What a table says of `--tune`: the budget, each choice, and those that need a second look."""

from collections.abc import Sequence

from recbench.benchmarks.layout import grouped
from recbench.store.records import Choice, Record


def chosen(records: Sequence[Record]) -> list[str]:
    """For the key."""
    choices = _by_component(records)
    if not choices:
        return []
    every = [choice for its in choices.values() for choice in its]
    goals = (f"{c.kind}s for {c.objective}" for c in every)
    trials = " or ".join(dict.fromkeys(str(choice.trials) for choice in every))
    where = "users of each fold's fit" if every[0].fold is not None else "data"
    lines = [
        f"Each component with free options had {trials} trials on validation {where}: "
        f"{', '.join(dict.fromkeys(goals))}. The test data was then scored once."
    ]
    for name, its in choices.items():
        options = [c.label.removeprefix(name).lstrip(":") or "the defaults" for c in its]
        is_by_fold = len(set(options)) > 1
        shown = f", by fold: {'; '.join(options)}" if is_by_fold else f": {options[0]}"
        lines.append(f"Chosen for {name}{shown}.")
    if untuned := [name for name in _names(records) if name not in choices]:
        lines.append(f"Had no free option, and so no trial: {', '.join(untuned)}.")
    return lines


def cautions(records: Sequence[Record]) -> list[str]:
    """For the notes."""
    choices, notes = _by_component(records), []
    edges = {n: dict.fromkeys(e for c in its for e in c.edges) for n, its in choices.items()}
    if named := [f"{name} ({', '.join(options)})" for name, options in edges.items() if options]:
        notes.append(
            f"At the edge of its range, so a better choice may lie beyond: {'; '.join(named)}."
        )
    return notes + failed_trials(records)


def failed_trials(records: Sequence[Record]) -> list[str]:
    """One note, or none."""
    failed = {name: sum(c.failed for c in its) for name, its in _by_component(records).items()}
    named = ", ".join(f"{count} of {name}" for name, count in failed.items() if count)
    return [f"Trials that failed: {named}. tuning.json has the reasons."] if named else []


def _names(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(r.method or r.model for r in records if r.task == "score"))


def _by_component(records: Sequence[Record]) -> dict[str, list[Choice]]:
    """Under the names that were typed."""
    named = dict.fromkeys(
        (record.method if choice.kind == "method" else record.model, choice)
        for record in records
        for choice in record.tuning
    )
    pairs = grouped(named, lambda pair: pair[0])
    return {name: [choice for _, choice in its] for name, its in pairs.items()}
