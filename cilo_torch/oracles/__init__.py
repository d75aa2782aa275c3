"""Oracles, which solve an optimisation problem for each row of a batch of costs.

An *oracle* is an `nn.Module` that maps costs c of shape `(..., dim)` to the best decisions:

    w(c) = argmin { c·w : w in W }

The *feasible set* W holds the decisions that are allowed, such as all routes through a graph. With
`maximize=True` the costs are rewards, and the oracle takes the argmax. A *row* is one vector of
costs, which is one instance of the problem. Every loss, layer and metric takes an oracle.

- For a standard problem, use `Box`, `Simplex`, `TopK`, `Knapsack`, `Assignment`, `ShortestPath`,
  `GridShortestPath` or `TravellingSalesman`.
- For a problem of your own, use `LinearProgram`, `from_file`, `from_cvxpy`, `from_pyepo` or
  `from_function`, or subclass `Oracle`.
- If the feasible set differs from row to row, pass each row's data as the keyword `given`, which is
  a dict of tensors by name.
- If solving is too slow for training, see `Oracle.relaxed`, `Pool` and `Oracle.with_effort`.
- Every oracle has the methods of `Oracle`. To write a loss or a layer, see `Problem` and `Layer`.

Examples:
    Choose the two best of three items, and then another number of items in each row:

    >>> import torch
    >>> from cilo_torch.oracles import TopK
    >>> oracle = TopK(3, k=2, maximize=True)
    >>> rewards = torch.tensor([[3.0, 1.0, 4.0], [1.0, 5.0, 9.0]])
    >>> oracle(rewards)
    tensor([[1., 0., 1.],
            [0., 1., 1.]])
    >>> oracle(rewards, given={"k": torch.tensor([1, 3])})
    tensor([[0., 0., 1.],
            [1., 1., 1.]])
"""

from cilo_torch._matching import match_names
from cilo_torch.oracles._adapters.cvxpy import from_cvxpy
from cilo_torch.oracles._adapters.file import from_file
from cilo_torch.oracles._adapters.function import from_function
from cilo_torch.oracles._adapters.pool import Pool, PooledProblem
from cilo_torch.oracles._adapters.pyepo import from_pyepo, to_pyepo
from cilo_torch.oracles._adapters.two_stage import TwoStage
from cilo_torch.oracles._columns import cost_names, match_costs, variable_names
from cilo_torch.oracles._contract.description import describe, from_description, require_match
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.hull import Hull
from cilo_torch.oracles._contract.layer import Layer
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.plan import Plan
from cilo_torch.oracles._contract.problem import GivenValues, LimitWarning, Problem
from cilo_torch.oracles._contract.repeated import RepeatedSolves
from cilo_torch.oracles._problems.assignment import Assignment
from cilo_torch.oracles._problems.box import Box
from cilo_torch.oracles._problems.grid import GridShortestPath
from cilo_torch.oracles._problems.knapsack import Knapsack
from cilo_torch.oracles._problems.linear_program import LinearProgram
from cilo_torch.oracles._problems.newsvendor import Newsvendor
from cilo_torch.oracles._problems.shortest_path import ShortestPath
from cilo_torch.oracles._problems.top_k import Simplex, TopK
from cilo_torch.oracles._problems.travelling_salesman import TravellingSalesman

__all__ = [
    "Assignment",
    "Box",
    "Given",
    "GivenValues",
    "GridShortestPath",
    "Hull",
    "InfeasibleError",
    "Knapsack",
    "Layer",
    "LimitWarning",
    "LinearProgram",
    "Newsvendor",
    "Oracle",
    "Plan",
    "Pool",
    "PooledProblem",
    "Problem",
    "RepeatedSolves",
    "ShortestPath",
    "Simplex",
    "TopK",
    "TravellingSalesman",
    "TwoStage",
    "cost_names",
    "describe",
    "from_cvxpy",
    "from_description",
    "from_file",
    "from_function",
    "from_pyepo",
    "match_costs",
    "match_names",
    "require_match",
    "to_pyepo",
    "variable_names",
]
