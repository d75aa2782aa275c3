"""Synthetic tasks and users' tables."""

from cilo_torch.data._edges import read_edges, read_named_edges
from cilo_torch.data._reading import read_table
from cilo_torch.data._table import Table
from cilo_torch.data._tasks import (
    Task,
    hinge,
    hinge_bounds,
    logged_routes,
    missing_features,
    planted,
    polynomial,
    tours,
    trips,
)
from cilo_torch.logs import Logged

__all__ = [
    "Logged",
    "Table",
    "Task",
    "hinge",
    "hinge_bounds",
    "logged_routes",
    "missing_features",
    "planted",
    "polynomial",
    "read_edges",
    "read_named_edges",
    "read_table",
    "tours",
    "trips",
]
