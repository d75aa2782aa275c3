"""Data to train on: your own tables, and synthetic tasks.

An *instance* is one decision to make, such as one day's plan. It has features, which are known
before deciding, and a cost for each of its *items*, such as each road or each hour.

- `read_table` reads a file or a data frame into a `Table` of instances. Its settings make a
  `Schema`, in four groups: `Columns`, `Parsing`, `Series` and `Log`.
- `match` and `bind` join a table to a problem. Training and a loaded model call them for you.
- `read_edges` and `read_named_edges` read a graph for `oracles.ShortestPath`.
- `Logged` holds past decisions and what was paid for them, when the other costs were never seen.
- `planted`, `hinge`, `polynomial`, `missing_features`, `hinge_bounds`, `trips`, `tours` and
  `logged_routes` each generate a `Task`: a problem with data to train, validate and test on. By
  default their costs are not linear in the features, so a linear model cannot predict them exactly,
  and the choice of loss matters.
"""

from cilo_torch.data._edges import read_edges, read_named_edges
from cilo_torch.data._meeting import Bound, Match, bind, match
from cilo_torch.data._reading import read_table
from cilo_torch.data._schema import Columns, Log, Parsing, Schema, Series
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
    "Bound",
    "Columns",
    "Log",
    "Logged",
    "Match",
    "Parsing",
    "Schema",
    "Series",
    "Table",
    "Task",
    "bind",
    "hinge",
    "hinge_bounds",
    "logged_routes",
    "match",
    "missing_features",
    "planted",
    "polynomial",
    "read_edges",
    "read_named_edges",
    "read_table",
    "tours",
    "trips",
]
