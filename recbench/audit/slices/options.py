"""The options of `recbench slices`."""

from collections.abc import Iterable

from recbench.audit.base import Source
from recbench.audit.list_options import LISTS, ListOptions
from recbench.data.spec import Frame
from recbench.options import argument, option

FILE, RUN = "A file of predictions", "A run"
OF_USERS = "history", "attributes"


class SliceOptions(ListOptions):
    """Where does a click model fail, and which users does a recommender serve worst?"""

    name, function = "slices", "recbench.audit.slices.command:slices"

    source: Source = argument("FILE|RUN")
    """Click predictions, ranked lists, or the folder of a run of safer, selective or judge."""
    over: tuple[str, ...] = option((), "COL...")
    """The columns to search. By default all."""
    drop: tuple[str, ...] = option((), "COL...")
    """Columns to leave out."""
    numeric: tuple[str, ...] = option((), "COL...")
    """Columns of quantities, to cut into ranges."""
    multi: tuple[str, ...] = option((), "COL...")
    """Columns of a|b|c lists."""
    depth: int = option(2, "N", ge=1, le=3)
    """The most conditions in a slice, from 1 to 3."""
    fail: bool = False
    """Exit with status 1 on a finding, and 2 if there is too little data to test."""

    label: str | None = option(None, "COL", FILE)
    """The column that says whether a row was a click. By default one with a usual name."""
    probability: str | None = option(None, "COL", FILE)
    """The predicted probability of a click."""

    attributes: Source | None = option(None, "FILE", LISTS)
    """A table that describes the users, or a named set that does, such as ml-1m."""
    metric: str | None = option(None, "NAME", LISTS)
    """Such as ndcg@10. By default Recall at the first K, or nDCG if it is graded."""
    by: tuple[str, ...] = option((), "COL...", LISTS)
    """Columns that tell several systems' lists apart, such as model."""

    model: str | None = option(None, "NAME", RUN)
    """The model to examine. By default the best recommender, or the first backbone."""
    method: str | None = option(None, "NAME", RUN)
    """The method of a selective run. By default its first."""
    data: str | Frame | None = option(None, "PATH", RUN)
    """The run's data, if it has moved."""
    valid: Source | None = option(None, "FILE", RUN)
    """The run's own validation rows, if they have moved."""
    test: Source | None = option(None, "FILE", RUN)
    """The run's own test rows, if they have moved."""

    @property
    def inputs(self) -> list[Source]:
        return [*filter(None, [self.truth, self.history, self.attributes]), self.source]

    def chosen(self, found: list[str], owner: str, taken: Iterable[str | None] = ()) -> list[str]:
        """The columns to search."""
        from recbench.data.formats.text_table import require_columns

        require_columns([*self.over, *self.drop, *self.numeric, *self.multi], found, owner)
        left_out = {*self.drop, *taken}
        return list(dict.fromkeys(self.over or (name for name in found if name not in left_out)))
