"""Shuffled training batches, on the device that trains."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from recbench.data.clicks.encoder import Rows

MOST_OF_FREE_MEMORY = 0.5
GATHERED_ROWS = 2**14  # enough for all threads to share the work


class Feeder:
    """A GPU keeps all the rows if they fit, and is otherwise sent a million or so at a time.
    Either way it shuffles them itself, so that no step waits for a copy."""

    def __init__(self, rows: Rows, batch: int, beside: Tensor) -> None:
        self.rows, self.batch, self.device = rows, batch, beside.device
        self.kept = None
        size = 4 * len(rows) * (rows.encoder.table.width + 1)
        # Twice, since the chunks are joined there.
        if not beside.is_cpu and 2 * size < MOST_OF_FREE_MEMORY * free_memory(self.device):
            self.kept = torch.cat([*map(self._sent, rows.chunks())]), self._sent(rows.labels)

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch's ids and labels, in batches that are equal in size to within a row."""
        for positions, order in self.rows.shuffled_chunks(rng, self.batch):
            if self.kept is None:
                ids, labels = map(
                    self._sent, (self.rows.ids(positions), self.rows.labels[positions])
                )
            else:
                (ids, labels), order = self.kept, positions[order]
            batches = self._sent(order).tensor_split(-(-len(order) // self.batch))
            together = max(GATHERED_ROWS // self.batch, 1)
            for start in range(0, len(batches), together):
                group = batches[start : start + together]
                picked, sizes = torch.cat(group), [len(batch) for batch in group]
                gathered = ids.index_select(0, picked), labels.index_select(0, picked).float()
                yield from zip(*(each.split(sizes) for each in gathered), strict=True)

    def _sent(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self.device.type == "cpu":
            return tensor
        # From pageable memory, the host would wait for all the work queued before the copy.
        return tensor.pin_memory().to(self.device, non_blocking=True)


def free_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0]
