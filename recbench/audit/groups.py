"""A file's rows in the groups that `--by` makes, each of which is one system's."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench import progress
from recbench.data.formats.ids import plain_ids
from recbench.data.interactions.matrices import in_id_order
from recbench.errors import RecbenchError
from recbench.evaluation.columns import Categories
from recbench.text import listed

MOST_GROUPS = 2000
WITHOUT_SCORE, LOST_TO_OTHERS = "rows without a score", "rows that only other systems lack"
"""Among the sizes of a judged system."""
# The values with which a column can fill the field of its name. With others, it joins the model.
FITTING = {"seed": r"0|[1-9][0-9]{0,8}", "variant": "clean|noisy|matched"}


class Group(NamedTuple):
    model: str
    method: str = ""
    seed: int = 0
    holdout: str = ""
    variant: str = "clean"


class Grouping(NamedTuple):
    """Columns of `by` that are named in `fields` fill those of Group. Others join the model."""

    by: Sequence[str] = ()
    fields: Sequence[str] = ()
    row: str | None = None
    """The column by which one group's rows are paired with another's."""

    def columns(self, present: Sequence[str]) -> list[str]:
        """What to read: also the columns that seem to be missing from --by."""
        fields = (name for name in self.fields if name in present)
        return list(dict.fromkeys([*self.by, *fields, *filter(None, [self.row])]))

    def groups(
        self, columns: Mapping[str, Categories], rows: int, file_name: str
    ) -> dict[Group, np.ndarray]:
        """Each group's positions among the rows. A model without a name takes the file's."""
        by = list(dict.fromkeys(self.by))
        unused = (name for name in self.fields if name in columns and name not in by)
        if mixed := [name for name in unused if len(columns[name].values) > 1]:
            progress.warn(
                f"Rows that differ in {' and '.join(mixed)} are judged together. To judge them "
                f"apart, give --by {','.join([*by, *mixed])}."
            )
        if not by:
            return {Group(file_name): np.arange(rows)}
        codes = np.zeros(rows, np.int64)
        for name in by:
            codes = codes * len(columns[name].values) + columns[name].codes
            used = np.unique(codes)
            if len(used) > MOST_GROUPS:
                raise RecbenchError(
                    f"--by {','.join(by)} makes more than {MOST_GROUPS:,} groups. Each gets its "
                    "own results, so name only columns with few values."
                )
            codes = np.searchsorted(used, codes)
        order = np.argsort(codes.astype(np.int16), kind="stable")
        positions = np.split(order, np.cumsum(np.bincount(codes))[:-1])
        keys = [
            {name: columns[name].values[columns[name].codes[some[0]]].as_py() for name in by}
            for some in positions
        ]
        own = [
            name
            for name in by
            if name in self.fields
            and all(re.fullmatch(FITTING.get(name, "(?s).+"), key[name]) for key in keys)
        ]
        groups = {_group(k, own, file_name): some for k, some in zip(keys, positions, strict=True)}
        if len(groups) < len(keys):
            raise RecbenchError("Two --by groups would have the same name. Rename their values.")
        return {group: groups[group] for group in sorted(groups)}


@dataclass(frozen=True)
class Groups:
    """The groups of a file of click predictions, whose rows are paired by their ids."""

    rows: dict[Group, np.ndarray]
    """Each group's positions, in the order of the ids."""
    row_ids: np.ndarray
    """Of every row. Without a column of them, its place in the file."""
    has_ids: bool
    unscored: dict[Group, int]
    """How many of its rows each group left without a score."""
    left_out: dict[Group, int]
    """Those, and its rows that another group left without one."""

    @classmethod
    def of(
        cls, grouping: Grouping, columns: Mapping[str, Categories], rows: int, file_name: str
    ) -> Self:
        groups = grouping.groups(columns, rows, file_name)
        none = dict.fromkeys(groups, 0)
        if grouping.row is None:
            return cls(groups, np.arange(rows), False, none, none)
        ids = _row_numbers(columns[grouping.row])
        by_id = {group: at[np.argsort(ids[at], kind="stable")] for group, at in groups.items()}
        return cls(by_id, ids, True, none, none)

    def scored_by_all(self, is_scored: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Without ids, groups that have the same labels in the same order have the same rows."""
        if self.has_ids:
            return ~np.isin(self.row_ids, self.row_ids[~is_scored])
        alike = defaultdict(list)
        for rows in self.rows.values():
            alike[labels[rows].tobytes()].append(rows)
        is_kept = is_scored.copy()
        for positions in map(np.array, alike.values()):
            is_kept[positions] = is_scored[positions].all(axis=0)
        return is_kept

    def keeping(self, is_kept: np.ndarray, is_scored: np.ndarray) -> "Groups":
        places = np.cumsum(is_kept) - 1
        rows = {group: places[at[is_kept[at]]] for group, at in self.rows.items()}
        if emptied := [group.model for group, at in rows.items() if not len(at)]:
            raise RecbenchError(f"No row of {listed(emptied)} has a score.")
        unscored = {group: int(np.sum(~is_scored[at])) for group, at in self.rows.items()}
        left_out = {group: len(at) - len(rows[group]) for group, at in self.rows.items()}
        return Groups(rows, self.row_ids[is_kept], self.has_ids, unscored, left_out)


def _row_numbers(ids: Categories) -> np.ndarray:
    """Whole numbers as they are, and other ids by their rank."""
    texts = plain_ids(ids.values)
    if pc.all(pc.match_substring_regex(texts, r"^(0|[1-9]\d{0,17})$")).as_py():
        return texts.cast(pa.int64()).to_numpy()[ids.codes]
    return in_id_order(pc.dictionary_encode(texts))[0][ids.codes]


def _group(key: dict[str, str], own: list[str], file_name: str) -> Group:
    model = key["model"] if "model" in own else ""
    others = [f"{name}={value}" for name, value in key.items() if name not in own]
    label = ", ".join(filter(None, [model, *others])) or file_name
    named = {name: key[name] for name in own if name not in ("model", "seed")}
    return Group(label, seed=int(key["seed"]) if "seed" in own else 0, **named)
