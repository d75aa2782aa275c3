"""Oracles map a batch of costs to a batch of best decisions."""

from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._box import Box
from cilo_torch.oracles._function import from_function
from cilo_torch.oracles._grid import GridShortestPath
from cilo_torch.oracles._shortest_path import ShortestPath
from cilo_torch.oracles._top_k import Simplex, TopK

__all__ = [
    "Box",
    "GridShortestPath",
    "Oracle",
    "ShortestPath",
    "Simplex",
    "TopK",
    "from_function",
]
