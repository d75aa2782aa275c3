"""The cheapest route between two nodes of a graph."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.given import Given, InfeasibleError
from cilo_torch.oracles._contract.hull import Lines, shares_of
from cilo_torch.oracles._contract.problem import GivenValues
from cilo_torch.oracles._problems.built_in import BuiltIn, moved
from cilo_torch.oracles._solvers.paths import dijkstra
from cilo_torch.oracles._solvers.paths.acyclic import Acyclic
from cilo_torch.oracles._solvers.paths.edges import (
    is_storable,
    nodes_of,
    plain,
    read_graph,
    split_names,
)
from cilo_torch.oracles._solvers.paths.graph import Graph
from cilo_torch.oracles._solvers.paths.trips import Trips
from cilo_torch.oracles._solvers.paths.walk import walk

_MOST_FUSED_EDGES = 20_000


@storable
class ShortestPath(BuiltIn):
    """An oracle for the cheapest route between two nodes of a graph.

    There is one cost for each edge, and the decision is 1 on the edges of the route and 0
    elsewhere. A route visits no node twice.

    In a graph without cycles, the answer is exact for costs of either sign. In a graph with cycles,
    a negative cost counts as zero while the route is chosen, and of equally cheap routes one with
    the fewest edges is taken. A negative *true* cost there is an error in metrics and in `search`,
    since the best route is then unknown.

    For trips that differ from row to row, `given` takes `source` and `target`, with a node's label
    for each row, and `available`, a bool for each edge, `(..., dim)`.

    Where predictions count as zero, finding the worst of all tied routes is NP-hard too. Metrics
    then score one that is at least as bad as every tied route with the fewest edges.

    Attributes of networkx edges, such as `weight`, are not read. A checkpoint holds the graph if
    its labels are strings, numbers or tuples of these. A trip whose source is its target has the
    empty route.

    Args:
        edges: The graph, as (tail, head) pairs, a mapping from each edge's name to its pair, a
            table of those two columns, or a networkx graph. An edge leads from its tail to its
            head, and a node's label is anything hashable except None and NaN. The costs follow the
            order of the edges, which for networkx is that of `graph.edges`.
        source: The node where routes start. With None, every call must pass it in `given`.
        target: The node where routes end. With None, every call must pass it in `given`.
        directed: False makes each edge two-way, with one cost and one decision for both ways. With
            None, edges are one-way unless they come from an undirected networkx graph.
        nodes: Labels to put first in the attribute `nodes`. They may include nodes that are on no
            edge. With None, the nodes come from `edges` alone.
        maximize: Whether to find the longest route. The graph must then have no cycles.

    Attributes:
        edges: The (tail, head) pairs, in the order of their costs.
        edge_names: The edges' names in that order, or None if `edges` was not a mapping of names.
        nodes: The labels of all nodes.
        source: The label of the node where routes start, or None if it is left to `given`.
        target: The label of the node where routes end, or None if it is left to `given`.
        directed: Whether the edges are one-way.
        has_cycles: Whether the graph has a cycle. Any two-way edge counts as one.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import ShortestPath
        >>> roads = [("home", "park"), ("park", "work"), ("home", "work")]
        >>> commute = ShortestPath(roads, source="home", target="work")
        >>> commute(torch.tensor([1.0, 1.0, 3.0]))
        tensor([1., 1., 0.])
        >>> commute(torch.tensor([1.0, 1.0, 3.0]), given={"source": "park"})
        tensor([0., 1., 0.])
    """

    _is_binary = True

    def __init__(
        self,
        edges: Mapping[Any, Any] | Iterable[Any],
        source: Any = None,
        target: Any = None,
        *,
        directed: bool | None = None,
        nodes: Iterable[Any] | None = None,
        maximize: bool = False,
    ) -> None:
        names, edges = split_names(edges)
        pairs, labels, directed = read_graph(edges, nodes, directed)
        super().__init__(len(pairs), maximize=maximize)
        self.edges, self.nodes, self.directed = pairs, labels, directed
        self.edge_names = names
        number = {node: index for index, node in enumerate(labels)}
        ends = np.array([number[node] for pair in pairs for node in pair]).reshape(-1, 2)
        self._graph = Graph.of(len(labels), ends, directed)
        self.has_cycles = self._graph.has_cycles()
        if self.has_cycles and maximize:
            raise ValueError(
                "maximize=True needs an acyclic graph, since the longest route in a graph with "
                "cycles is NP-hard to find. If no reward is above zero, as with log-probabilities, "
                "negate them and minimise"
            )

        self._ends = {
            name: _number_of(name, plain(node), number)
            for name, node in (("source", source), ("target", target))
            if node is not None
        }
        self.source, self.target = (
            labels[self._ends[name]] if name in self._ends else None
            for name in ("source", "target")
        )
        # Where all rows share their ends in an acyclic graph, only the part between them counts.
        self._between: Acyclic | None = None
        if len(self._ends) == 2:
            if self.source == self.target:
                raise ValueError(f"source and target are the same node, {self.source!r}")
            if (between := self._graph.between(**self._ends)) is None:
                raise ValueError(f"no path leads from {self.source!r} to {self.target!r}")
            self._between = None if self.has_cycles else Acyclic(between, len(pairs))

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, which are `source`, `target` and `available`."""
        available = Given((len(self.edges),), "flag")
        return {"source": self._any_node, "target": self._any_node, "available": available}

    def prepare(self, **given: Tensor) -> dict[str, Any]:
        """Check that each row has a route from its source to its target."""
        trips = self._trips(next(iter(given.values())), given)
        if len(rows := self._graph.stranded(trips)):
            source, target = (self.nodes[int(ends[rows[0]])] for ends in trips[:2])
            route = "route" if trips.available is None else "open route"
            raise InfeasibleError(rows, f"no {route} leads from {source!r} to {target!r}")
        return trips._asdict()

    def routes(self, decisions: Tensor, given: GivenValues = None) -> list[Any]:
        """Convert decisions to the lists of nodes that their routes pass.

        Args:
            decisions: A 0 or 1 for each edge, `(..., edges)`.
            given: The data that the decisions were made with. It matters only for two-way edges,
                where a decision does not show the direction of travel. Such a route is turned to
                start at its source or end at its target. With None, the oracle's own source and
                target are used.

        Returns:
            A list of nodes for a single decision, or such lists nested like the leading dimensions.
                The route from a node to itself uses no edge, and its list is empty.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import ShortestPath
            >>> roads = [("home", "park"), ("park", "work"), ("home", "work")]
            >>> way_home = ShortestPath(roads, source="work", target="home", directed=False)
            >>> way_home.routes(way_home(torch.tensor([1.0, 1.0, 3.0])))
            ['work', 'park', 'home']
        """
        used = torch.as_tensor(decisions).detach().cpu()
        if used.shape[-1:] != (len(self.edges),):
            raise ValueError(
                f"each row of decisions must have {len(self.edges)} entries, one for each edge, "
                f"but the shape is {tuple(used.shape)}"
                + '; pass oracle.variables(costs)["decision"]'
                * (self._cost_map is not None)
            )
        shape, own = used.shape[:-1], self.bind(given, used).given
        sources, targets = (
            [self.nodes[end] for end in own[name].tolist()]
            if name in own
            else [getattr(self, name)] * math.prod(shape)
            for name in ("source", "target")
        )
        routes = np.empty(math.prod(shape), object)
        for row, decision in enumerate(used.reshape(-1, len(self.edges)).double().numpy()):
            (taken,) = decision.nonzero()
            route = walk([self.edges[edge] for edge in taken], self.directed)
            if route is None or (decision[taken] != 1).any():
                raise ValueError(
                    f"row {row} of the decisions is not a route: it must be 1 on the edges of a "
                    "path that visits no node twice, and 0 elsewhere"
                )
            if route and not self.directed:
                is_forward = route[0] == sources[row] or route[-1] == targets[row]
                if not is_forward and (route[-1] == sources[row] or route[0] == targets[row]):
                    route.reverse()
            routes[row] = route
        return routes.reshape(shape).tolist()

    @property
    def _clips_costs(self) -> bool:  # type: ignore[override]
        return self.has_cycles

    @cached_property
    def _any_node(self) -> Given:
        return Given(labels=tuple(self.nodes))

    @cached_property
    def _whole(self) -> Acyclic:
        return Acyclic(self._graph, len(self.edges))

    def _edges_at(self, places: Iterable[int]) -> Any:
        """These edges as the constructor takes them, with their names if they have any."""
        if self.edge_names is None:
            return [self.edges[place] for place in places]
        return {self.edge_names[place]: self.edges[place] for place in places}

    def _reordered(self, order: Sequence[int]) -> "ShortestPath":
        """The same problem, whose edge i is this one's edge `order[i]`."""
        assert self._cost_map is None
        assert sorted(order) == list(range(len(self.edges)))
        oracle = ShortestPath(
            self._edges_at(order),
            self.source,
            self.target,
            directed=self.directed,
            nodes=self.nodes,
            maximize=self.maximize,
        )
        if self._known_costs is not None:
            oracle._set_objective(None, self._known_costs[list(order)])
        return oracle

    def _trips(self, rows: Tensor, given: Mapping[str, Any]) -> Trips:
        """The trips of `rows`, with the oracle's own ends where `given` has none."""
        if missing := [end for end in ("source", "target") if end not in {*given, *self._ends}]:
            raise ValueError(
                f"this ShortestPath was built with no {' and no '.join(missing)}, so each row "
                f"needs its own, as in given={{{', '.join(f'{end!r}: ...' for end in missing)}}}"
            )
        source, target = (
            given[end]
            if end in given
            else torch.full((len(rows),), self._ends[end], device=rows.device)
            for end in ("source", "target")
        )
        return Trips(source, target, given.get("available"))

    def _solve_cpu(self, costs: Tensor, tilted: Tensor | None = None, **given: Any) -> Tensor:
        if self._between is not None and not given:
            return self._between.solve_cpu(costs)
        trips = self._trips(costs, given)
        if not self.has_cycles:
            return self._whole.solve_cpu(costs, trips)
        if tilted is None:
            return dijkstra.cheapest(self._graph, trips, costs)
        return dijkstra.cheapest_onward(self._graph, trips, costs, tilted)

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        # One thread walks a row's whole graph, and a GPU's threads are slow one by one.
        fits = not self.has_cycles and len(self.edges) <= _MOST_FUSED_EDGES
        has_ends = bool(keywords) or self._between is not None
        return fits and has_ends and self._agrees_with_cpu(costs, keywords)

    def _solve_on_device(self, costs: Tensor, **given: Any) -> Tensor:
        from cilo_torch.oracles._solvers.paths.triton_kernel import cheapest

        if self._between is not None and not given:
            return cheapest(self._between, costs, None)
        return cheapest(self._whole, costs, self._trips(costs, given))

    def _solve_worst(
        self, predicted: Tensor, true: Tensor, tol: float, keywords: Mapping[str, Any]
    ) -> Tensor:
        if not self.has_cycles:
            return super()._solve_worst(predicted, true, tol, keywords)
        # Clipping would undo the tilt wherever a predicted cost is zero. So the tilted costs are
        # solved exactly, on an acyclic part of the graph that holds the oracle's own route.
        pair = predicted.cpu(), torch.add(predicted, true, alpha=-tol).cpu()
        return self._solve_cpu(*pair, **moved(keywords, "cpu")).to(predicted.device)

    def _deciding_costs(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        if (available := keywords.get("available")) is not None:
            costs = costs.where(available, 0)
        return costs.clamp(min=0) if self.has_cycles else costs

    def _require_exact(self, costs: Tensor, keywords: Mapping[str, Any], name: str) -> None:
        if (available := keywords.get("available")) is not None:
            costs = costs.where(available, 0)
        for row, edge in (costs < 0).nonzero()[:1].tolist():
            raise ValueError(
                f"row {row} of the {name} has the negative cost {costs[row, edge]:g} for the edge "
                f"{self.edges[edge]}, and the graph has cycles or two-way edges. The best route is "
                "then NP-hard to find, so regret cannot be measured. Correct that cost, use a "
                "graph without cycles, or state the problem as an integer LinearProgram"
            )

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        if self.has_cycles:
            raise ValueError(
                "Regularized or CaVE needs an acyclic graph, but this graph has cycles or two-way "
                "edges; use Perturbed or SPO+, which take any oracle"
            )
        count, number = len(self.edges), {node: place for place, node in enumerate(self.nodes)}
        ends = [number[node] for edge in self.edges for node in edge]
        arcs = np.tile([1.0, -1.0], count), (ends, np.repeat(np.arange(count), 2))
        source, target = (
            np.asarray(given.get(end, self._ends.get(end, 0)))[..., None]
            for end in ("source", "target")
        )
        supply = 1.0 * (source == np.arange(len(number))) - (target == np.arange(len(number)))
        return shares_of(sparse.csr_array(arcs, (len(number), count)), supply, supply, given)

    def _equations(self) -> list[Any]:
        graph, count = self._graph, len(self.edges)
        places = np.concatenate([graph.tails, graph.heads]), np.tile(graph.edges, 2)
        signs = np.repeat([1.0, -1.0], len(graph.edges))
        balances = sparse.csr_array((signs, places), (graph.size, count))
        if self._between is None:
            return [] if self.has_cycles else [balances]
        is_unused = ~np.isin(np.arange(count), self._between.incoming)
        return [balances, sparse.eye_array(count, format="csr")[is_unused]]

    def _arguments(self) -> Any:
        if not all(map(is_storable, [*self.nodes, *(self.edge_names or ())])):
            return None  # `load` then asks for the oracle, as it does for any user's own code.
        arguments: dict[str, Any] = {
            "edges": self._edges_at(range(len(self.edges))),
            "source": self.source,
            "target": self.target,
        }
        if not self.directed:
            arguments["directed"] = False
        if self.nodes != nodes_of(self.edges):
            arguments["nodes"] = self.nodes
        return arguments


def _number_of(name: str, node: Hashable, number: dict[Hashable, int]) -> int:
    if node in number:
        return number[node]
    # As in `given`, the node 7 may be written "7", and the other way round.
    for label, index in number.items():
        if str(label) == str(node):
            return index
    raise ValueError(f"the {name} {node!r} is not a node of the graph")
