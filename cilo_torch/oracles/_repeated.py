"""Solving one batch many times, as a loss does within a step."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

if TYPE_CHECKING:
    from cilo_torch.oracles._problem import Problem


class RepeatedSolves:
    """Solves a batch's rows again and again, for costs that change a little each time.

    A linear program starts each row from its last answer, so a tie may go to that answer. The
    objectives are those of `Problem.minimize`. Make one with `problem.repeated(rows)`, and drop it
    after the step, since it can hold up to 256 MB.

    >>> from cilo_torch.oracles import Simplex
    >>> solves = Simplex(2).bind().repeated(3)
    >>> solves.minimize(torch.tensor([[2.0, 1.0]]), rows=torch.tensor([2]))
    tensor([[0., 1.]])

    Attributes:
        problem: The problem that it solves.
        solved_rows: How many rows it has solved in all.
    """

    def __init__(self, problem: "Problem", rows: int) -> None:
        self.problem, self.solved_rows = problem, 0
        self._rows = torch.arange(rows, device="cpu")
        self._memory: dict[str, Any] = {"rows": rows}

    def minimize(self, costs: Tensor, rows: Tensor | None = None) -> Tensor:
        """The best lifted decisions for lifted costs, both (rows, width), with no gradient.

        `rows` holds the distinct numbers of the rows that the costs are for. By default it is all.
        """
        places = self._rows if rows is None else rows
        if costs.shape != (len(places), self.problem.width):
            raise ValueError(
                f"the costs must have shape {(len(places), self.problem.width)}, got "
                f"{tuple(costs.shape)}"
            )
        if not len(costs):
            return torch.zeros_like(costs)
        problem = self.problem if rows is None else self.problem[rows]
        own = problem.variable_costs(costs.detach())
        variables = problem.oracle._solve_again(
            own, problem._keywords_for(own), self._memory, places
        )
        self.solved_rows += len(costs)
        return problem.from_variables(variables.to(costs.dtype))
