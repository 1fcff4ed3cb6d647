"""The splits of the OOD and active-learning benchmarks. No seed of a run changes a test set."""

import re
from dataclasses import dataclass

import numpy as np

from recbench.data.clicks.table import PADDING, ClickTable
from recbench.errors import RecbenchError

SPLIT_SEED = 0
VALID_SHARE = 0.1
COLD_ROW_SHARE = 0.15
NAMED_VALUES = 5


@dataclass(frozen=True)
class Holdout:
    """`COLUMN:K`, `COLUMN:P%` or `time:SHARE`."""

    text: str
    column: str | None
    values: int | None = None
    share: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Holdout":
        column, _, amount = text.rpartition(":")
        number = float(amount.rstrip("%")) if re.fullmatch(r"\d*\.?\d+%?", amount) else 0
        if column and amount.isdigit() and number > 0:
            return cls(text, column, values=int(amount))
        if column and amount.endswith("%") and 0 < number < 100:
            return cls(text, column, share=number / 100)
        if column == "time" and 0 < number < 1:
            return cls(text, None, share=number)
        raise RecbenchError(
            f"Cannot read --holdout {text}. Write COLUMN:3 for the 3 rarest values, COLUMN:1% for "
            "the rarest values up to 1% of the rows, or time:0.1 for the latest tenth."
        )

    def select(self, table: ClickTable) -> tuple[np.ndarray, str]:
        """A mask of the rows to hold out, and what they are in words."""
        names_times = self.column == "time" and "time" not in (f.name for f in table.fields)
        if self.share and (self.column is None or names_times):
            if table.times is None:
                raise RecbenchError(
                    f"--holdout {self.text} needs times, and {table.info.name} has none. "
                    "For your own file, name the column with --time."
                )
            latest = np.asarray(table.times > np.quantile(table.times, 1 - self.share))
            if not latest.any():
                tied = np.mean(table.times == table.times.max())
                raise RecbenchError(
                    f"--holdout {self.text} cannot split {table.info.name}: {tied:.0%} of its rows "
                    f"share the latest time. Hold out {'more than that, or ' if tied < 1 else ''}"
                    f"a column's rarest values, as in --holdout {table.fields[-1].name}:1%."
                )
            return latest, f"the latest {100 * latest.mean():.3g}% of rows"
        field = table.field(self.column or "")
        if field.kind == "number":
            raise RecbenchError(f"--holdout needs a column of categories; {field.name} is numeric.")
        codes = np.sort(table.column(field), axis=1)
        codes[:, 1:][codes[:, 1:] == codes[:, :-1]] = PADDING  # a repeated token counts once
        rows = np.bincount(codes[codes != PADDING], minlength=field.size)
        rarest = np.argsort(rows, kind="stable")[np.count_nonzero(rows == 0) :]
        if self.share:
            # A row joins the set with the rarest of its values.
            turn = np.full(field.size + 1, len(rarest))
            turn[rarest] = np.arange(len(rarest))
            joining = np.bincount(turn[codes].min(axis=1), minlength=len(rarest))
            held = rarest[np.cumsum(joining)[: len(rarest)] <= self.share * len(table)]
        else:
            held = rarest[: self.values]
        names = table.values(field).take(held[:NAMED_VALUES]).to_pylist()
        more = f" and {len(held) - len(names):,} more" if len(held) > len(names) else ""
        is_held = np.asarray(np.isin(codes, held).any(axis=1))
        return is_held, f"{field.name} {', '.join(names)}{more}"


@dataclass(frozen=True)
class OodSplit:
    train: np.ndarray
    valid: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    matched_inside: np.ndarray | None
    """Rows of randomly chosen items that are kept out of training; None without an item column."""
    matched_outside: np.ndarray | None
    """The OOD rows whose item is new too."""
    matched_items: tuple[int, ...]
    """How many items those two groups have, OOD first."""
    held_out: str


def ood_split(table: ClickTable, holdout: Holdout) -> OodSplit:
    is_ood, held_out = holdout.select(table)
    outside, rest = _rows(is_ood), _rows(~is_ood)
    if len(outside) == 0 or len(rest) < 20:
        raise RecbenchError(
            f"--holdout {holdout.text} gives {len(outside):,} OOD rows and leaves {len(rest):,} "
            f"others. Hold out {'less' if len(outside) else 'more'}."
        )
    rng = np.random.default_rng(SPLIT_SEED)
    size = min(len(outside), len(rest) // 4)
    items = _items(table) if table.item else None
    matched_inside = matched_outside = None
    matched_items: tuple[int, ...] = ()
    if items is not None:
        withheld = np.isin(items[rest], _random_items(items[rest], size, rng))
        matched_inside, rest = np.sort(rng.permutation(rest[withheld])[:size]), rest[~withheld]
    inside, others = np.split(rng.permutation(rest), [size])
    train, valid = _train_and_valid(others)
    if items is not None:
        matched_outside = outside[~np.isin(items[outside], items[train])]
        sides = matched_outside, matched_inside
        matched_items = tuple(len(np.unique(items[side])) for side in sides)
    return OodSplit(
        train,
        valid,
        np.sort(inside),
        outside,
        matched_inside,
        matched_outside,
        matched_items,
        held_out,
    )


@dataclass(frozen=True)
class ActiveSplit:
    pool: np.ndarray
    warm: np.ndarray
    cold: np.ndarray
    warm_above: int

    def start(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The training and validation rows that are labelled before the first step."""
        shuffled = np.random.default_rng(seed).permutation(self.pool)
        return _train_and_valid(shuffled[: round(share * len(self.pool))])


def active_split(table: ClickTable, warm_above: int | None) -> ActiveSplit:
    if table.item is None:
        raise RecbenchError(
            f"Active learning tests warm and cold items apart, and {table.info.name} names no item "
            "column. Name one with --item."
        )
    items = _items(table)
    item_rows = np.bincount(items)[items]
    if warm_above is None:
        warm_above = int(np.quantile(item_rows, COLD_ROW_SHARE))
    warm_rows, cold_rows = _rows(item_rows > warm_above), _rows(item_rows <= warm_above)
    warm = np.sort(np.random.default_rng(SPLIT_SEED).permutation(warm_rows)[: len(warm_rows) // 10])

    times = cold_rows if table.times is None else table.times[cold_rows]
    by_item = cold_rows[np.lexsort((times, items[cold_rows]))]
    from_end = np.searchsorted(items[by_item], items[by_item], "right") - np.arange(len(by_item))
    cold = np.sort(by_item[from_end <= item_rows[by_item] // 4])

    in_pool = np.ones(len(table), bool)
    in_pool[warm] = in_pool[cold] = False
    return ActiveSplit(_rows(in_pool), warm, cold, warm_above)


def _random_items(items: np.ndarray, rows_wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Random items that have this many rows between them, but none with over a quarter of all."""
    rows = np.bincount(items)
    order = rng.permutation(np.flatnonzero((rows > 0) & (rows <= len(items) // 4)))
    return order[: np.searchsorted(np.cumsum(rows[order]), rows_wanted) + 1]


def _train_and_valid(shuffled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    valid, train = np.split(shuffled, [round(VALID_SHARE * len(shuffled))])
    return np.sort(train), np.sort(valid)


def _items(table: ClickTable) -> np.ndarray:
    return table.column(table.field(table.item or ""))[:, 0]


def _rows(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(mask).astype(np.int32)
