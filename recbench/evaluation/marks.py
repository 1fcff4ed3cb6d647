"""Who leads each column of a table, and whether the data can tell. A table is one family."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from recbench.evaluation.intervals import LEVEL, Estimate, Noisy, difference, holm
from recbench.store.records import name_of

STAR, DAGGER = "*", "†"
SEEDS_FOR_WELCH = 3

Test = Literal["paired", "seeds", "paper"]
"""`seeds` is for runs that lack the rows to pair. `paper` is that, without Holm's correction."""


class Contender(NamedTuple):
    name: str
    family: str
    estimate: Estimate


@dataclass
class Duel:
    first: Contender
    second: Contender
    lead: Noisy
    """The first's value minus the second's."""
    p_value: float = 1.0
    """Adjusted for the whole table."""

    @property
    def is_won(self) -> bool:
        return self.p_value < LEVEL


@dataclass
class Standing:
    """Of one column."""

    contenders: list[Contender]
    """Best first."""
    against_best: list[Duel] = field(default_factory=list)
    star: Duel | None = None
    """The best method against the best other method of the paper."""
    dagger: Duel | None = None
    """The best method against the best control."""

    @property
    def level_with_best(self) -> list[str]:
        """The best, and all that cannot be told from it."""
        level = [duel.second.name for duel in self.against_best if not duel.is_won]
        return [self.contenders[0].name, *level] if self.against_best else []

    def marks(self, name: str) -> str:
        if not (self.star and self.star.is_won and self.star.first.name == name):
            return ""
        return STAR + DAGGER * bool(self.dagger and self.dagger.is_won)


def standings(columns: Sequence[tuple[int, list[Contender]]], test: Test) -> list[Standing]:
    """For each column's direction and rows. Rows that cannot be tested take no part."""
    duels: dict[tuple[int, str, str], Duel] = {}
    found, family = [], 0
    for position, (better, rows) in enumerate(columns):
        tested = [row._replace(estimate=e) for row in rows if (e := _under(test, row.estimate))]
        tested.sort(key=lambda row: -better * row.estimate.mean)
        found.append(standing := Standing(tested))
        if all(math.isclose(row.estimate.mean, tested[0].estimate.mean) for row in tested):
            continue
        # Any row could have come first, so every pair counts, though few are looked at.
        family += math.comb(len(tested), 2)

        def duel(first: Contender, second: Contender, position: int = position) -> Duel:
            sides = first.estimate, second.estimate
            welch = None if test == "paired" else sides[0].seeds.plus(sides[1].seeds)
            lead = difference(*sides, welch)
            assert lead is not None
            return duels.setdefault((position, first.name, second.name), Duel(first, second, lead))

        standing.against_best = [duel(tested[0], other) for other in tested[1:]]
        methods = [row for row in tested if row.family != "control"]
        others = [row for row in methods[1:] if name_of(row.name) != name_of(methods[0].name)]
        if rivals := [row for row in others if row.family == "paper"] or others:
            standing.star = duel(methods[0], rivals[0])
            control = next((row for row in tested if row.family == "control"), None)
            if control and tested.index(control) > tested.index(methods[0]):
                standing.dagger = duel(methods[0], control)
    p_values = [each.lead.p_value for each in duels.values()]
    adjusted = p_values if test == "paper" else holm(p_values, family)
    for each, p_value in zip(duels.values(), adjusted, strict=True):
        each.p_value = p_value
    return found


def _under(test: Test, estimate: Estimate) -> Estimate | None:
    if test != "paired":
        if len(estimate.values) < SEEDS_FOR_WELCH:
            return None
        # Seeds that all agree say nothing of noise, so the test sample's stands in.
        estimate = estimate.over_seeds_alone() if estimate.seeds.size else estimate
    return None if estimate.sampling is None else estimate
