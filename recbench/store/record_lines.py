"""Records as lines of JSON. A group influence is written once, and its repeats as its digest.

Repeats are common: methods share a network, and some models do not depend on their seed.
"""

from collections.abc import Iterable, Iterator

from recbench.store import migrations
from recbench.store.files import digest
from recbench.store.records import Measure, Record

REPEAT = "@"


def as_lines(records: Iterable[Record]) -> str:
    written: set[str] = set()

    def once(measure: Measure) -> Measure:
        if (text := measure.group_influence) and text in written:
            return measure._replace(group_influence=_name(text))
        written.add(text)
        return measure

    shorter = (r.model_copy(update={"measures": list(map(once, r.measures))}) for r in records)
    return "".join(record.model_dump_json() + "\n" for record in shorter)


def of_lines(lines: Iterable[bytes], skip_damaged: bool = False) -> Iterator[Record]:
    """A damaged line is a ValueError. So is one that repeats an influence of a missing line."""
    texts: dict[str, str] = {}

    def in_full(measure: Measure) -> Measure:
        if not (text := measure.group_influence).startswith(REPEAT):
            texts[_name(text)] = text
            return measure
        if text not in texts:
            raise ValueError(f"no earlier line has the influence {text}")
        return measure._replace(group_influence=texts[text])

    for line in lines:
        try:
            record = Record.model_validate_json(line)
            record = record.model_copy(update={"measures": list(map(in_full, record.measures))})
            yield migrations.with_compact_influence(record)
        except ValueError:
            if not skip_damaged:
                raise


def _name(text: str) -> str:
    return REPEAT + digest(text)
