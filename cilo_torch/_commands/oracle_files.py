"""The oracles that a config builds from a file."""

from typing import Any

from jsonargparse.typing import Path_fr

from cilo_torch import oracles
from cilo_torch._commands.components import edges_in_order

_Names = list[str] | str | None


class from_file(oracles.Oracle):
    """The problem in an .mps or .lp file.

    Args:
        path: The file. In a config, it is relative to the config.
        predicted: The variables whose costs are predicted, by name or pattern. All by default.
        given: The constraints and bounds that each instance sets. By default, those that
            data.given names.
        time_limit: The seconds that one integer solve may take.
        gap: How far from the best an integer solve may stop, as a share of its objective.
    """

    # It stands for `oracles.from_file`, because only a class can have a short name in a config.

    def __new__(
        cls,
        path: Path_fr,
        predicted: _Names = None,
        given: _Names = None,
        time_limit: float | None = None,
        gap: float = 0.0,
    ) -> Any:
        oracle = oracles.from_file(path, predicted, given=given or ())
        is_exact = time_limit is None and not gap
        return oracle if is_exact else oracle.with_effort(time_limit=time_limit, gap=gap)

    def __init__(
        self,
        path: Path_fr,
        predicted: _Names = None,
        given: _Names = None,
        time_limit: float | None = None,
        gap: float = 0.0,
    ) -> None: ...


class from_edges(oracles.Oracle):
    """The cheapest route through the graph in a table with a row for each edge.

    Args:
        path: The table of edges. In a config, it is relative to the config.
        tail: The column of the nodes that the edges leave.
        head: The column of the nodes that they reach.
        name: The column of the edges' names, after which the costs are named. Without it, costs
            are named after both nodes, as in time_A_B, or come in the order of the edges.
        source: The node where routes start, unless data.given has it.
        target: The node where routes end, unless data.given has it.
        directed: False makes each edge two-way.
        maximize: Whether to find the longest route. The graph must then be acyclic.
        encoding: The file's text encoding.
    """

    def __new__(
        cls,
        path: Path_fr,
        tail: str = "tail",
        head: str = "head",
        name: str | None = None,
        source: str | int | None = None,
        target: str | int | None = None,
        directed: bool = True,
        maximize: bool = False,
        encoding: str = "utf-8",
        columns: list[str] | None = None,
    ) -> Any:
        edges = edges_in_order(path, name, columns, tail=tail, head=head, encoding=encoding)
        return oracles.ShortestPath(edges, source, target, directed=directed, maximize=maximize)


# Saved configs name them by this path.
from_file.__module__ = from_edges.__module__ = "cilo_torch.cli"
