"""Seeded draws that leave torch's shared generator to the program's other threads."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

# All that the built-in backbones and methods draw with while they score on the CPU.
DRAWS = (torch.rand, torch.randint)


class _OwnGenerator(TorchFunctionMode):
    """A mode holds only in the thread that enters it."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        own = {"generator": self._generator} if func in DRAWS else {}
        return func(*args, **(own | (kwargs or {})))


def privately_seeded(*seeds: int) -> TorchFunctionMode:
    """Within the block, `DRAWS` give the numbers that they give under `seeded(*seeds)`."""
    return _OwnGenerator(int(np.random.SeedSequence(seeds).generate_state(1)[0]))
