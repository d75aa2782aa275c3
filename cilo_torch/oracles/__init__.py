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

from cilo_torch.oracles._assignment import Assignment
from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._box import Box
from cilo_torch.oracles._columns import match_costs, variable_names
from cilo_torch.oracles._cvxpy import from_cvxpy
from cilo_torch.oracles._description import describe, from_description, require_match
from cilo_torch.oracles._file import from_file
from cilo_torch.oracles._function import from_function
from cilo_torch.oracles._given import Given, InfeasibleError
from cilo_torch.oracles._grid import GridShortestPath
from cilo_torch.oracles._hull import Hull
from cilo_torch.oracles._knapsack import Knapsack
from cilo_torch.oracles._layer import Layer
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._matching import match_names
from cilo_torch.oracles._pool import Pool, PooledProblem
from cilo_torch.oracles._problem import GivenValues, LimitWarning, Problem
from cilo_torch.oracles._pyepo import from_pyepo, to_pyepo
from cilo_torch.oracles._repeated import RepeatedSolves
from cilo_torch.oracles._shortest_path import ShortestPath
from cilo_torch.oracles._top_k import Simplex, TopK
from cilo_torch.oracles._travelling_salesman import TravellingSalesman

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
    "Oracle",
    "Pool",
    "PooledProblem",
    "Problem",
    "RepeatedSolves",
    "ShortestPath",
    "Simplex",
    "TopK",
    "TravellingSalesman",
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
