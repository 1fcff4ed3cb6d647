"""Smaller records for the repository, from which the same tables and verdicts follow."""

from collections.abc import Sequence

import numpy as np

from recbench.benchmarks.layout import grouped
from recbench.benchmarks.tail_groups import MEMBERS
from recbench.store.influence import packed, unpacked
from recbench.store.records import Record


def compacted(records: Sequence[Record]) -> list[Record]:
    """Who is in a tail is an output for each user, so it stays out, as rows/ does."""
    return [
        record.model_copy(update={"plot": {k: v for k, v in record.plot.items() if k != MEMBERS}})
        for record in _with_mean_influence(records)
    ]


def _with_mean_influence(records: Sequence[Record]) -> list[Record]:
    """Every seed of a row takes the group influence of the row's mean, which is stored once.

    An interval or a paired test of the row uses only that mean. Each seed keeps its own value
    and its own interval.
    """
    changed = {}
    for seeds in grouped(records, lambda record: (record.cell[:-1], record.sample)).values():
        sampled = (m for record in seeds for m in record.measures if m.group_influence)
        means = {
            key: packed(np.mean([unpacked(m.group_influence) for m in same], axis=0))
            for key, same in grouped(sampled, lambda m: m[:2]).items()
        }
        for record in seeds:
            measures = [
                m._replace(group_influence=means[m[:2]]) if m.group_influence else m
                for m in record.measures
            ]
            changed[record.cell] = record.model_copy(update={"measures": measures})
    return [changed[record.cell] for record in records]
