"""Noticing a network in which training has killed nearly every unit."""

import torch
from torch import Tensor

from recbench.models.click.neural.examples import Examples
from recbench.models.click.neural.network import Network
from recbench.store.records import COLLAPSED

MOST_DEAD = 0.8
SAMPLE = 2048


def collapse_notes(is_dead: Tensor) -> list[str]:
    if is_dead.double().mean() <= MOST_DEAD:
        return []
    return [
        f"{COLLAPSED}: over {MOST_DEAD:.0%} of its features are constant, so its results rest on "
        "few. A lower learning rate or penalty keeps more alive."
    ]


@torch.no_grad()
def dead_units(network: Network, train: Examples) -> Tensor:
    """Which units of the last hidden layer are the same for all of a sample of rows."""
    batches = train.sample(SAMPLE, 0).batches()
    hidden = torch.cat([network.body(network.embedding(ids).joined) for ids, _ in batches])
    return hidden.amin(0) == hidden.amax(0)
