"""Solving one batch many times, as a loss does within a step."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cilo_torch._checks import whole_number

if TYPE_CHECKING:
    from cilo_torch.oracles._contract.problem import Problem


class RepeatedSolves:
    """Solves the same rows many times, for costs that change a little each time.

    It finds the same objectives as `Problem.minimize`. A linear program is quicker this way,
    because each row starts from its last answer. A tie may therefore go to that answer. Make one
    with `problem.repeated(count)`, and drop it after the training step, since it can hold up to 256
    MB.

    Args:
        problem: The oracle, bound to the data of the batch.
        count: The number of rows in the batch.

    Attributes:
        problem: The problem that it solves.

    Examples:
        Solve a batch of two rows, and then only its second row with other costs:

        >>> import torch
        >>> from cilo_torch.oracles import Simplex
        >>> solves = Simplex(2).bind().repeated(2)
        >>> solves.minimize(torch.tensor([[1.0, 2.0], [1.0, 2.0]]))
        tensor([[1., 0.],
                [1., 0.]])
        >>> solves.minimize(torch.tensor([[3.0, 2.0]]), rows=[1])
        tensor([[0., 1.]])
    """

    def __init__(self, problem: "Problem", count: int) -> None:
        count = whole_number("the number of rows", count, 0)
        if problem.shape is not None and count != math.prod(problem.shape):
            raise ValueError(
                f"count is {count}, but the values in given are for {math.prod(problem.shape)} rows"
            )
        self.problem = problem
        self._rows = np.arange(count)
        self._memory: dict[str, Any] = {"rows": count}

    def minimize(self, costs: Tensor, rows: Tensor | ArrayLike | None = None) -> Tensor:
        """Find the best decisions for all rows of the batch, or for some of them.

        Args:
            costs: Lifted costs (see `Problem`), `(rows, width)`, with one row for each chosen row.
            rows: The rows of the batch that the costs are for, as distinct indices or a boolean
                mask. None means all of them.

        Returns:
            The lifted decisions, `(rows, width)`, with no gradient.
        """
        numbers = self._rows
        if rows is not None:
            is_array = isinstance(rows, np.ndarray)
            numbers = numbers[np.asarray(rows if is_array else torch.as_tensor(rows, device="cpu"))]
            if np.bincount(numbers).max(initial=0) > 1:
                raise ValueError("`rows` must not name a row twice")
        places = torch.from_numpy(numbers)
        if costs.shape != (len(places), self.problem.width):
            raise ValueError(
                f"the costs of {len(places)} rows must have shape "
                f"{(len(places), self.problem.width)}, got {tuple(costs.shape)}"
            )
        if not len(costs):
            return torch.zeros_like(costs)
        problem = self.problem if rows is None else self.problem[places]
        own = problem.variable_costs(costs.detach())
        problem._require_solvable(own)
        variables = problem.oracle._solve_again(
            own, problem._keywords_for(own), self._memory, places
        )
        return problem.from_variables(variables.to(costs.dtype))
