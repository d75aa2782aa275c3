import pickle

import pytest
import torch
from torch.testing import assert_close

from cilo_torch import metrics, oracles


def test_batches_add_up_to_the_enumerated_figures(problem):
    predicted, true = problem.costs(50), problem.costs(50)
    objectives = problem.objectives(true)
    lowest, paid = objectives.amin(1), objectives[range(50), problem.best(predicted)]
    for metric, expected in (
        (metrics.Regret(problem.oracle), (paid - lowest).sum() / lowest.abs().sum()),
        (metrics.Regret(problem.oracle, normalize=False), (paid - lowest).mean()),
        (metrics.DecisionCost(problem.oracle), problem.sign * paid.mean()),
    ):
        metric.update(predicted[:7], true[:7])
        metric = pickle.loads(pickle.dumps(metric))
        metric.update(predicted[7:], true[7:], problem.oracle(true[7:]))
        assert_close(metric.compute(), expected)


def test_predictions_that_tie_score_the_worst_decision_whatever_came_before():
    oracle, true = oracles.GridShortestPath(5, 5), torch.rand(64, 40)
    worst = (-oracle.value(-true)).sum() / oracle.value(true).sum() - 1
    potential = torch.randn(64, 25)
    tails, heads = torch.tensor(oracle.edges).T
    regret = metrics.Regret(oracle)
    for predicted in (0 * true, 0 * true + 0.3, potential[:, heads] - potential[:, tails]):
        regret(true, true)
        assert regret(predicted, true).item() == pytest.approx(worst.item(), rel=1e-2)


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1e12])
def test_a_perfect_prediction_has_no_regret_at_any_scale(scale):
    true = torch.rand(64, 40)
    assert metrics.Regret(oracles.GridShortestPath(5, 5))(scale * true, true) == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_cast_leaves_the_sums_exact(dtype):
    metric = metrics.DecisionCost(oracles.Simplex(2))
    true = torch.tensor([[1e6 + 1e-3, 2e6]], dtype=torch.float64)
    metric.update(true, true)
    torch.nn.ModuleList([metric]).to(dtype).half().type(dtype)
    metric.to(dtype).update(true, true)
    assert metric.compute().item() == 1e6 + 1e-3
    metric.reset()
    assert metric(true, true).item() == 1e6 + 1e-3
    assert metric.to("meta", dtype).totals.is_meta


def test_shapes_must_agree():
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4, 3\)"):
        metrics.Regret(oracles.Simplex(3)).update(torch.ones(4, 1), torch.ones(4, 3))


def test_passing_the_true_decisions_hides_no_negative_cost_on_a_graph_with_cycles():
    oracle = oracles.ShortestPath([("s", "t"), ("s", "m"), ("m", "t"), ("t", "s")], "s", "t")
    true = torch.tensor([[1.0, 2, -6, 9]])
    with pytest.raises(ValueError, match="negative"):
        metrics.Regret(oracle)(true.abs(), true, oracle(true))
