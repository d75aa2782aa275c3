"""The oracles that a config builds from a file."""

from typing import Any

from jsonargparse.typing import Path_fr

from cilo_torch import data, oracles

_Names = list[str] | str | None


class from_file(oracles.Oracle):
    """A linear or integer program, read from an .mps or .lp file.

    Args:
        path: The .mps or .lp file. In a config, the path is relative to the config file.
        predicted: The variables whose costs are predicted, as a name, a pattern or a list. The
            others keep their costs from the file. By default, all are predicted.
        given: The constraints and bounds whose values differ between instances, by name or pattern.
            By default, those that --data.given names.
        time_limit: The seconds after which a solve of an integer program stops, once it has a
            feasible decision. By default there is no limit.
        gap: A solve of an integer program stops once its objective is proven to be within this
            fraction of the best. With 0 it is exact.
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


class two_stage(oracles.Oracle):
    """A plan for uncertain quantities, from an .mps or .lp file that is written for known ones.

    Args:
        path: The .mps or .lp file. In a config, the path is relative to the config file.
        first: The variables that are decided before the quantities are known, by name or pattern.
        uncertain: The constraints whose right-hand sides are those quantities, by name or pattern.
        given: The constraints and bounds whose values differ between instances and are known. By
            default, those that --data.given names.
        scenarios: How many scenarios the model forecasts and plans for.
    """

    def __new__(
        cls,
        path: Path_fr,
        first: list[str] | str,
        uncertain: list[str] | str,
        given: _Names = None,
        scenarios: int = 32,
    ) -> Any:
        return oracles.TwoStage(path, first, uncertain, given or (), scenarios=scenarios)


class from_edges(oracles.Oracle):
    """The cheapest route through a graph, read from a table with a row for each edge.

    Args:
        path: The table of edges. In a config, the path is relative to the config file.
        tail: The column of the node where each edge starts.
        head: The column of the node where each edge ends.
        name: The column of edge names, by which cost columns are matched to edges. Without it, a
            cost column is matched by both nodes, as in time_A_B.
        source: The node where every route starts. Leave it out if --data.given has a source for
            each instance.
        target: The node where every route ends. Leave it out if --data.given has a target for each
            instance.
        directed: Whether edges are one-way. With false, each can be used in both directions.
        maximize: Whether to find the longest route instead. The graph must then have no cycles.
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
    ) -> Any:
        edges: Any = (
            data.read_edges(path, tail, head, encoding=encoding)
            if name is None
            else data.read_named_edges(path, name, tail, head, encoding=encoding)
        )
        return oracles.ShortestPath(edges, source, target, directed=directed, maximize=maximize)


# Saved configs name them by this path.
from_file.__module__ = two_stage.__module__ = from_edges.__module__ = "cilo_torch.cli"
