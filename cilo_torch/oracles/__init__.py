"""Oracles map a batch of costs to a batch of best decisions."""

from cilo_torch.oracles._assignment import Assignment
from cilo_torch.oracles._base import LimitWarning, Oracle
from cilo_torch.oracles._box import Box
from cilo_torch.oracles._cvxpy import from_cvxpy
from cilo_torch.oracles._file import from_file
from cilo_torch.oracles._function import from_function
from cilo_torch.oracles._grid import GridShortestPath
from cilo_torch.oracles._knapsack import Knapsack
from cilo_torch.oracles._linear_program import LinearProgram
from cilo_torch.oracles._pyepo import from_pyepo, to_pyepo
from cilo_torch.oracles._shortest_path import ShortestPath
from cilo_torch.oracles._top_k import Simplex, TopK

__all__ = [
    "Assignment",
    "Box",
    "GridShortestPath",
    "Knapsack",
    "LimitWarning",
    "LinearProgram",
    "Oracle",
    "ShortestPath",
    "Simplex",
    "TopK",
    "from_cvxpy",
    "from_file",
    "from_function",
    "from_pyepo",
    "to_pyepo",
]
