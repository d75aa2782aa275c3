"""Means over a batch whose rows may be spread over several processes."""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed


def processes(spread: bool) -> int:
    together = spread and distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if together else 1


class Batch:
    """Sums and means over a batch. All processes get the same numbers, so they branch alike.

    Attributes:
        processes: How many processes hold a part of the batch.
        rows: How many rows they hold together.
    """

    def __init__(self, own_rows: int, device: torch.device, spread: bool) -> None:
        self.processes = processes(spread)
        self.rows, self._device = own_rows, device
        if self.processes > 1:
            self.rows = int(self.total(torch.tensor(own_rows, device=device)))

    def total(self, own: Tensor) -> Tensor:
        """The sum over processes, with no gradient if there are several."""
        if self.processes > 1:
            own = own.detach().clone()
            distributed.all_reduce(own)
        return own

    def mean(self, rows: Tensor) -> Tensor:
        return self.total(rows.sum(0)) / self.rows

    def inner(self, first: Tensor, second: Tensor) -> float:
        """⟨a, b⟩: the mean over rows of aᵢ·bᵢ."""
        return self.total(torch.dot(first.reshape(-1), second.reshape(-1))).item() / self.rows

    def mean_dot(self, first: Tensor, second: Tensor) -> Tensor:
        """`inner`, left on the device."""
        return self.total(torch.dot(first.reshape(-1), second.reshape(-1))) / self.rows

    def inners(self, *pairs: tuple[Tensor, Tensor]) -> list[float]:
        """Several of `inner`, for one wait on the device and one exchange between processes."""
        sums = torch.stack([torch.dot(a.reshape(-1), b.reshape(-1)) for a, b in pairs])
        return [each / self.rows for each in self.total(sums).tolist()]

    def means(self, sums: Sequence[float]) -> list[float]:
        """Turn this process's sums over its own rows into means over the whole batch."""
        if self.processes > 1:
            sums = self.total(torch.tensor(sums, dtype=torch.float64, device=self._device)).tolist()
        return [each / self.rows for each in sums]

    def norm(self, rows: Tensor) -> float:
        return self.inner(rows, rows) ** 0.5

    def gathered(self, rows: Tensor) -> Tensor:
        """The rows of all processes, interleaved: all first rows, then all second, and so on."""
        return self._dealt(rows)[0]

    def from_other_rows(self, rows: Tensor) -> Tensor:
        """For each row, the one that is half a batch away. Neighbours in time are too alike."""
        whole, own = self._dealt(rows)
        return whole.roll(self.rows // 2, 0)[own]

    def _dealt(self, rows: Tensor) -> tuple[Tensor, Tensor | slice]:
        if self.processes == 1:
            return rows, slice(None)
        # The last column tells a row from the padding of a shorter share.
        table = rows.new_zeros(self.rows, self.processes, rows.shape[1] + 1)
        table[: len(rows), distributed.get_rank()] = torch.nn.functional.pad(rows, (0, 1), value=1)
        table = self.total(table)
        is_row = table[..., -1] > 0
        return table[is_row][:, :-1], is_row.nonzero()[:, 1] == distributed.get_rank()

    def with_gradient(self, value: Tensor, share: Tensor) -> Tensor:
        """`value`, with the gradient of this process's `share` of it, for DDP to average."""
        return value.add(share - share.detach(), alpha=self.processes)
