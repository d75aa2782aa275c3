"""Oracles map a batch of costs to a batch of best decisions."""

from cilo_torch.oracles._assignment import Assignment
from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._box import Box
from cilo_torch.oracles._columns import match_costs, variable_names
from cilo_torch.oracles._cvxpy import from_cvxpy
from cilo_torch.oracles._description import describe, from_description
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
    "to_pyepo",
    "variable_names",
]
