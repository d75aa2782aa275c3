"""Solving one batch many times, as a loss does within a step."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cilo_torch._checks import whole_number

if TYPE_CHECKING:
    from cilo_torch.oracles._problem import Problem


class RepeatedSolves:
    """Solves a batch's rows again and again, for costs that change a little each time.

    A linear program starts each row from its last answer, so a tie may go to that answer. The
    objectives are those of `Problem.minimize`. Make one with `problem.repeated(count)`, and drop it
    after the step, since it can hold up to 256 MB.

    >>> from cilo_torch.oracles import Simplex
    >>> solves = Simplex(2).bind().repeated(3)
    >>> solves.minimize(torch.tensor([[2.0, 1.0]]), rows=torch.tensor([2]))
    tensor([[0., 1.]])

    Attributes:
        problem: The problem that it solves.
    """

    def __init__(self, problem: "Problem", count: int) -> None:
        count = whole_number("the number of rows", count, 0)
        if problem.shape is not None and count != math.prod(problem.shape):
            raise ValueError(f"the problem has {math.prod(problem.shape)} rows, not {count}")
        self.problem = problem
        self._rows = np.arange(count)
        self._memory: dict[str, Any] = {"rows": count}

    def minimize(self, costs: Tensor, rows: Tensor | ArrayLike | None = None) -> Tensor:
        """The best lifted decisions for lifted costs, both (rows, width), with no gradient.

        `rows` picks the rows that the costs are for, by distinct numbers or by a mask. By default
        it is all of them.
        """
        numbers = self._rows
        if rows is not None:
            numbers = numbers[torch.as_tensor(rows, device="cpu").numpy()]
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
