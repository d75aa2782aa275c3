"""Routes in graphs with cycles, against every simple path and against networkx."""

import copy
import pickle

import networkx as nx
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cilo_torch import layers, losses, metrics, oracles, predictors
from cilo_torch.inference import load, save
from cilo_torch.oracles import GridShortestPath, InfeasibleError, Pool, ShortestPath
from tests import given, problems

# With cycles of two and three arcs, parallel arcs, a self-loop, and a part with no way back.
NODES = ["depot", (0, 1), 70, -3, "mill", 2.5]
PAIRS = ["01", "12", "20", "10", "13", "13", "33", "32", "24", "34", "43", "02", "45", "35"]
EDGES = [(NODES[int(tail)], NODES[int(head)]) for tail, head in PAIRS]


def simple_paths(source, target, is_open, directed):
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_nodes_from(NODES)
    graph.add_edges_from((*edge, n, {}) for n, edge in enumerate(EDGES) if is_open[n])
    paths = nx.all_simple_edge_paths(graph, source, [target])
    return problems.indicators(({key for *_, key in path} for path in paths), len(EDGES))


def make(directed=True, names=("source", "target", "available"), count=40):
    random = np.random.default_rng(0)
    built = {"source": "depot", "target": 2.5, "available": [True] * len(EDGES)}
    rows, vertices = [], []
    while len(rows) < count:
        source, target = (NODES[place] for place in random.integers(len(NODES), size=2))
        is_open = (random.random(len(EDGES)) < 0.8).tolist()
        drawn = {"source": source, "target": target, "available": is_open}
        row = built | {name: drawn[name] for name in names}
        if paths := simple_paths(*row.values(), directed):
            rows.append(row)
            vertices.append(paths)
    most = max(map(len, vertices))
    padded = torch.tensor([(paths * most)[:most] for paths in vertices], dtype=torch.float64)
    oracle = ShortestPath(EDGES, "depot", 2.5, directed=directed)
    values = {name: [row[name] for row in rows] for name in names}
    return given.Rows(oracle, values, padded, torch.zeros(count, most))


@pytest.fixture(
    scope="module",
    params=[(True, ()), (False, ("source",)), (True,), (False,)],
    ids=["fixed", "two-way-source", "one-way", "two-way"],
)
def rows(request):
    return make(*request.param)


def assert_cheapest(rows, costs, decisions):
    """Each decision is a simple path of its row, and the best one for the clipped costs."""
    is_path = (decisions.unsqueeze(1) == rows.vertices).all(-1)
    objectives = rows.objectives(costs.clamp(min=0))
    reached = objectives.where(is_path, torch.inf).amin(1)
    assert (reached <= objectives.amin(1) * (1 + 1e-12)).all()


def test_the_cheapest_simple_path_at_any_scale(rows):
    uneven = (20 * rows.costs()).exp()
    for costs in (rows.costs().abs(), rows.costs(), -rows.costs().abs(), uneven):
        for scale in (1e-12, 1.0, 1e12):
            assert_cheapest(rows, scale * costs, rows.oracle(scale * costs, given=rows.given))
    for costs in (rows.costs().abs().bfloat16(), torch.full_like(uneven, 1e308)):
        assert_cheapest(rows, costs, rows.oracle(costs, given=rows.given))


def test_ties_go_to_the_fewest_edges_on_both_paths_and_in_any_batch(rows):
    oracle, costs = rows.oracle, rows.costs().round()
    costs[:8] = 0
    decisions = oracle(costs, given=rows.given)
    assert_cheapest(rows, costs, decisions)
    objectives = rows.objectives(costs.clamp(min=0))
    lengths = rows.vertices.sum(-1).where(objectives == objectives.amin(1, True), torch.inf)
    assert torch.equal(decisions.sum(1), lengths.amin(1))
    for row in (17, 3):
        assert torch.equal(oracle(costs[row], given=rows.given_at(row)), decisions[row])
    assert oracle(costs[:0], given=oracle.bind(rows.given)[:0]).shape == (0, oracle.dim)
    problem = oracle.bind(rows.given)
    for clone in (pickle.loads(pickle.dumps(problem)), copy.deepcopy(problem)):
        assert torch.equal(clone.oracle(costs, given=clone), decisions)


@pytest.mark.parametrize("seed", range(4))
def test_skipping_nodes_changes_no_route_on_larger_graphs(seed):
    random = torch.Generator().manual_seed(seed)
    oracle = ShortestPath(
        torch.randint(60, (200, 2), generator=random), directed=seed < 2, nodes=range(60)
    )
    # Tenths tie up to rounding, and a huge cost swallows those that follow it.
    costs = torch.randint(-1, 5, (300, 200), generator=random).double() / 10
    costs[::3, ::2] = 1e30
    given = {end: torch.randint(60, (300,), generator=random) for end in ("source", "target")}
    given["available"] = torch.rand(300, 200, generator=random) < 0.9
    problem = oracle.bind(given, drop_infeasible=True)
    costs = costs[problem.kept]
    assert len(costs) > 200
    decisions, lengths = oracle(costs, given=problem), costs.clamp(min=0)
    for row in range(0, len(costs), 4):
        graph = nx.MultiDiGraph() if oracle.directed else nx.MultiGraph()
        own = oracle.edges, lengths[row].tolist(), problem.available[row]
        graph.add_nodes_from(range(60))
        graph.add_weighted_edges_from(
            (*edge, w) for edge, w, is_open in zip(*own, strict=True) if is_open
        )
        ends = (int(problem.given[end][row]) for end in ("source", "target"))
        expected = nx.dijkstra_path_length(graph, *ends)
        assert lengths[row] @ decisions[row] == pytest.approx(expected, rel=1e-12)


def test_ties_on_positive_costs_are_scored_by_the_worst_route(rows):
    predicted, true = rows.costs().abs().round() + 1, rows.costs().abs()
    true[1:8, 0] = 1e-5
    objectives = rows.objectives(predicted)
    worst = rows.objectives(true).where(objectives == objectives.amin(1, True), -torch.inf)
    found = rows.oracle.worst_tied(predicted, true, given=rows.given)
    assert_close(found, rows.pick(worst.argmax(1)))


def test_ties_at_zero_are_never_lucky(rows):
    oracle, true, lengths = rows.oracle, rows.costs().abs(), rows.vertices.sum(-1)
    for predicted in (0 * true, -true, true - 1e9, rows.costs().round()):
        objectives = rows.objectives(predicted.clamp(min=0))
        tied = lengths.where(objectives == objectives.amin(1, True), torch.inf)
        worst = rows.objectives(true).where(tied == tied.amin(1, True), -torch.inf).amax(1)
        found = oracle.worst_tied(predicted, true, given=rows.given)
        assert_cheapest(rows, predicted, found)
        assert ((true * found).sum(1) >= worst - 1e-9).all()
        if (predicted <= 0).all():
            regret = metrics.Regret(oracle, normalize=False)(predicted, true, given=rows.given)
            assert_close(regret, (worst - rows.objectives(true).amin(1)).mean())


def test_negative_true_costs_with_cycles_have_no_regret():
    oracle = ShortestPath([(0, 1), (1, 2), (0, 2), (2, 0)], 0, 2)
    true = torch.tensor([[-5.0, 2.0, 1.0, 1.0]])
    assert oracle.value(true) == 1
    assert oracle.value(torch.tensor([-5.0, 2.0, 3.0, 1.0])) == -3
    predicted = torch.tensor([[1.0, 1.0, 9.0, 1.0]])
    for score in (
        lambda: metrics.Regret(oracle)(predicted, true),
        lambda: metrics.Regret(oracle.with_objective(known_costs=[-6, 0, 0, 0]))(
            predicted, true.abs()
        ),
        lambda: Pool(oracle).bind().best(true),
        lambda: oracle.bind().require_bounded(true, lenient=False),
    ):
        with pytest.raises(ValueError, match=r"row 0 .* negative cost -\d for the edge \(0, 1\)"):
            score()
    assert metrics.Regret(oracle)(predicted, true, given={"available": true > 0}) == 0
    assert metrics.Regret(oracle, normalize=False)(true, predicted) == 9 - 2


def test_losses_take_negative_estimates_on_a_graph_with_cycles():
    oracle = ShortestPath([(0, 1), (1, 2), (0, 2), (2, 0)], 0, 2)
    predicted, estimates = torch.tensor([[1.0, 1, 9, 1]]), torch.tensor([[2.0, 2, -1, 1]])
    for solver in (oracle, Pool(oracle, share=1)):
        assert losses.SPOPlusLoss(solver)(predicted, estimates) == 19


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph, nx.MultiDiGraph, nx.MultiGraph])
def test_networkx_graphs_agree_with_its_dijkstra(kind):
    random = np.random.default_rng(0)
    graph = kind((10 * n, 10 * ((n + 1) % 60)) for n in range(60))
    graph.add_edges_from((10 * random.integers(60, size=(90, 2))).tolist())
    graph.add_node("island")
    oracle = ShortestPath(graph)
    assert (oracle.nodes, oracle.edges) == (list(graph), list(graph.edges()))
    costs, (sources, targets) = (
        random.random((12, oracle.dim)),
        10 * random.integers(60, size=(2, 12)),
    )
    trips = {"source": sources, "target": targets}
    routes = oracle.routes(oracle(torch.tensor(costs), given=trips), trips)
    for row, source, target, route in zip(costs, sources, targets, routes, strict=True):
        nx.set_edge_attributes(graph, dict(zip(graph.edges, row, strict=True)), "weight")
        assert route == (nx.dijkstra_path(graph, source, target) if source != target else [])


def test_an_edge_table_or_array():
    class Frame(dict):
        columns = property(list)

    frame = Frame(start=np.array([7, 9]), end=np.array(["a", "b"]))
    assert ShortestPath(frame).edges == [(7, "a"), (9, "b")]
    assert ShortestPath(np.array([[7, 9], [9, 7]]), "9", 7).source == 9
    with pytest.raises(ValueError, match=r"two columns.*'km'"):
        ShortestPath(Frame(frame, km=[1, 2]))


def test_routes_as_nodes():
    grid = GridShortestPath(2, 3)
    assert grid.nodes == [0, 1, 2, 3, 4, 5]
    trips = {"source": [[0, 1], [3, 4]], "target": [[5, 2], [5, 4]]}
    decisions = grid(torch.arange(7.0).expand(2, 2, 7), given=trips)
    assert grid.routes(decisions) == [[[0, 1, 2, 5], [1, 2]], [[3, 4, 5], []]]
    assert grid.routes(decisions[0, 1].numpy()) == [1, 2]
    assert grid.routes(decisions[0, :0]) == []
    for ends in ({"source": "c"}, {"target": "a"}):
        lane = ShortestPath([("a", "b"), ("c", "b")], **ends, directed=False)
        assert lane.routes(torch.ones(2)) == ["c", "b", "a"]
        assert lane.routes(torch.ones(2), {"source": "a", "target": "c"}) == ["a", "b", "c"]


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("used", [[0, 1, 2], [0, 8], [0, 4, 5], [0, 4, 6], [0, 9, 10], [0, 1, 4]])
def test_a_decision_that_is_no_route_is_named(used, directed):
    decisions = torch.tensor(problems.indicators([[0], used], len(EDGES)))
    with pytest.raises(ValueError, match="row 1 of the decisions is not a route"):
        ShortestPath(EDGES, directed=directed).routes(decisions)


@pytest.mark.parametrize("edges", [EDGES, problems.ROADS], ids=["cyclic", "acyclic"])
@pytest.mark.parametrize("can_close", [False, True])
def test_exactly_the_rows_with_no_route_are_infeasible(edges, can_close):
    oracle, random = ShortestPath(edges), np.random.default_rng(0)
    sources, targets = ([oracle.nodes[n] for n in random.integers(6, size=99)] for _ in "st")
    is_open = random.random((99, len(edges))) < (0.6 if can_close else 1)
    stranded = []
    for row, flags in enumerate(is_open):
        graph = nx.DiGraph(edge for edge, flag in zip(edges, flags, strict=True) if flag)
        graph.add_nodes_from(oracle.nodes)
        stranded += [row] * (not nx.has_path(graph, sources[row], targets[row]))
    trips = {"source": sources, "target": targets} | ({"available": is_open} if can_close else {})
    with pytest.raises(InfeasibleError) as error:
        oracle.bind(trips)
    assert error.value.rows == stranded
    assert f"from {sources[stranded[0]]!r} to {targets[stranded[0]]!r}" in str(error.value)
    assert len(oracle.bind(trips, drop_infeasible=True).kept) == 99 - len(stranded)


def test_huge_costs_do_not_open_a_closed_edge_of_an_acyclic_graph():
    oracle = ShortestPath([(0, 2), (0, 1), (1, 2)], 0, 2)
    costs = torch.tensor([torch.nan, 1e308, 1e308], dtype=torch.float64)
    assert oracle(costs, given={"available": [False, True, True]}).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: ShortestPath(EDGES)(torch.ones(14)), "no source and no target.*given="),
        (lambda: ShortestPath(problems.ROADS).bind({"source": ["s"]}), "built with no target"),
        (lambda: ShortestPath(EDGES, 70).bind({"target": [-3, "x"]}), "'x' in row 1"),
        (lambda: ShortestPath(EDGES, 2.5, 70), "no path leads from 2.5 to 70"),
        (lambda: ShortestPath(EDGES, maximize=True), "needs an acyclic graph"),
        (lambda: ShortestPath([(0, 1), (1, 1)], maximize=True), "needs an acyclic graph"),
        (lambda: ShortestPath(nx.path_graph(3), directed=True), "to_directed"),
        (lambda: ShortestPath(np.array([[0, 1], [1, np.nan]])), "edge 1 has a missing node"),
        (lambda: layers.Regularized(ShortestPath(EDGES, 70, -3)), "needs an acyclic graph"),
        (lambda: ShortestPath([]), "no edges"),
        (lambda: ShortestPath("roads.csv"), "read_edges"),
        (lambda: ShortestPath(EDGES).routes(torch.ones(3)), "14 entries"),
        (lambda: ShortestPath([(0, 1)]).routes(torch.tensor([0.5])), "row 0 .* not a route"),
    ],
)
def test_bad_input_is_named(use, message):
    with pytest.raises((ValueError, TypeError), match=message):
        use()


def test_a_checkpoint_rebuilds_the_graph(tmp_path):
    def stored(oracle):
        save(tmp_path / "best.ckpt", predictors.Linear(1, oracle.dim), oracle, {})
        return load(tmp_path / "best.ckpt").oracle

    oracle = ShortestPath(EDGES, target=(0, 1), directed=False, nodes=[np.str_("island")])
    for name in ("edges", "nodes", "source", "target", "directed"):
        assert getattr(stored(oracle), name) == getattr(oracle, name)
    with pytest.raises(ValueError, match=r"pass it as load\(path, oracle="):
        stored(ShortestPath([(frozenset("a"), frozenset("b"))]))


@pytest.mark.parametrize("kind", [losses.SPOPlusLoss, losses.CILOLoss])
def test_losses_learn_the_routes_from_a_positive_start(kind):
    rows = make(directed=False, count=96)
    features = torch.randn(96, 2)
    true = (features @ torch.randn(2, len(EDGES)) + 3).clamp(min=0.1)
    model, problem = torch.nn.Linear(2, len(EDGES)), rows.oracle.bind(rows.given)
    torch.nn.init.constant_(model.bias, 3)
    loss = kind(rows.oracle, **({"fraction": 0.5} if kind is losses.CILOLoss else {}))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    before = metrics.Regret(rows.oracle)(model(features), true, given=problem)
    for _ in range(100):
        optimizer.zero_grad()
        loss(model(features), true, given=problem).backward()
        optimizer.step()
    assert metrics.Regret(rows.oracle)(model(features), true, given=problem) < before / 10


@pytest.mark.cuda
def test_cuda(rows):
    predicted, true = rows.costs().round(), rows.costs().abs()
    for solve in (lambda costs, _, given: rows.oracle(costs, given), rows.oracle.worst_tied):
        found = solve(predicted.cuda(), true.cuda(), given=rows.given)
        assert found.is_cuda
        assert torch.equal(found.cpu(), solve(predicted, true, given=rows.given))


@pytest.mark.parametrize("directed", [True, False])
def test_edges_keep_their_names_and_known_costs_when_stored_or_reordered(directed):
    named = {"lane": ("a", "b"), "bridge": ("b", "c"), "ferry": ("b", "c"), "toll": ("a", "c")}
    oracle = oracles.ShortestPath(named, "a", "c", directed=directed)
    oracle = oracle.with_objective(known_costs=[0, 0.2, 0, 0.7])
    stored = oracles.from_description(oracles.describe(oracle))
    assert (stored.edge_names, stored.edges) == ([*named], [*named.values()])
    costs, order = torch.rand(20, 4), [3, 1, 0, 2]
    reordered = stored._reordered(order)
    assert reordered.edge_names == ["toll", "bridge", "lane", "ferry"]
    assert (reordered.directed, reordered.nodes) == (directed, oracle.nodes)
    assert reordered(costs[:, order]).equal(oracle(costs)[:, order])


def test_a_mapping_whose_keys_are_the_pairs_has_no_names():
    oracle = oracles.ShortestPath({("a", "b"): {"km": 3}, ("b", "c"): {"km": 4}})
    assert (oracle.edge_names, oracle.edges) == (None, [("a", "b"), ("b", "c")])
    assert oracles.GridShortestPath(2, 2)._reordered([3, 2, 1, 0]).edge_names is None
