"""The full method: warm start, log-CILO, s-CILO and norm restoration."""

import math

import pytest
import torch
from lightning import Callback, Trainer

from cilo_torch import data, losses, metrics, oracles, predictors
from cilo_torch.training import DecisionData, SmoothedModule, load, search
from cilo_torch.training._deadlines import EndBy
from cilo_torch.training._fitting import Goal, fit
from cilo_torch.training._options import TrainerOptions

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::cilo_torch.losses.ProjectionWarning"
)
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def regret(oracle, predictor, split):
    return metrics.Regret(oracle, normalize=False)(predictor(split[0]), split[1]).item()


@torch.no_grad()
def row_regrets(oracle, predictor, split):
    features, costs = split
    return (costs.double() * (oracle(predictor(features)) - oracle(costs))).sum(1).abs()


def train(start, loss, split, steps, **options):
    module = SmoothedModule(start, loss, split, **options)
    trainer = Trainer(max_steps=steps, accelerator="cpu", **QUIET)
    trainer.fit(module, DecisionData(loss.oracle, split, batch_size=len(split[0])))
    return module, trainer


def least_squares(oracle, split):
    predictor = predictors.Linear(split[0].shape[1], oracle.dim)
    return search(predictor, oracle, split, split, methods=[], progress=False).best


@pytest.mark.parametrize("kind", [losses.SmoothedCILOLoss, losses.LogCILOLoss])
def test_a_reachable_beta_is_reached_and_the_checkpoint_holds_theta(kind, tmp_path):
    task = data.polynomial(degree=8, noise=0)
    start = least_squares(task.oracle, task.train)
    before = regret(task.oracle, start, task.train)
    loss = kind(task.oracle, slack=0.5 * before, tol=0.05)
    module, trainer = train(start, loss, task.train, 60)
    assert regret(task.oracle, module, task.train) <= 0.55 * before

    trainer.save_checkpoint(tmp_path / "model.ckpt")
    stored, features = load(tmp_path / "model.ckpt").predictor, task.val[0]
    assert torch.equal(stored(features), loss.extract(module.predictor, *task.train)(features))
    assert not torch.allclose(stored(features), module.predictor(features))


@pytest.mark.parametrize(
    ("oracle", "kind"),
    [
        (oracles.GridShortestPath(3, 3), losses.SmoothedCILOLoss),
        (oracles.TopK(12, 4, maximize=True), losses.LogCILOLoss),
    ],
)
def test_an_unreachable_beta_leaves_a_usable_predictor(oracle, kind):
    """The costs are linear plus noise, so least squares is nearly the best and β_min is far off.

    The loss then has no zero, and descending it raises regret from the first steps. `fit` returns
    the mean of the states that validation cannot tell from the best one. On 200 rows that mean can
    be a tenth worse than the best state, so each of the two has a bound of its own.
    """
    features = torch.randn(200, 2)
    split = features, 50 + features @ torch.randn(2, 12) + torch.randn(200, 12)
    start, states = least_squares(oracle, split), []

    class Record(Callback):
        def on_validation_end(self, trainer, module):
            states.append(row_regrets(oracle, module, split))

    module = SmoothedModule(start, kind(oracle, slack=0.0, tol=0.05, max_steps=20), split)
    rows = DecisionData(oracle, split, split)
    options = TrainerOptions({"callbacks": Record()}, rows)
    (kept,) = fit(module, rows, [Goal(rows)], 60, options, EndBy(math.inf))
    best = min(states, key=torch.mean)
    assert best.mean() < 1.1 * regret(oracle, start, split)
    excess = row_regrets(oracle, kept, split) - best
    assert excess.mean() <= 1.5 * excess.std() / 200**0.5 + 1e-9
    # The last state is poor, but a collapsed one would lose to guessing.
    assert regret(oracle, module, split) < regret(oracle, lambda _: torch.randn(200, 12), split)


def test_it_lowers_a_narrow_networks_training_regret_below_spo_plus():
    task = data.polynomial(400, degree=8, noise=0)
    start, spo_plus = predictors.MLP(5, 40, hidden=4), losses.SPOPlusLoss(task.oracle)
    optimizer = torch.optim.Adam(start.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=400)
    for _ in range(400):
        optimizer.zero_grad()
        spo_plus(start(task.train[0]), task.train[1]).backward()
        optimizer.step()
        schedule.step()
    before = regret(task.oracle, start, task.train)
    loss = losses.SmoothedCILOLoss(task.oracle, slack=0.6 * before, tol=0.05, max_steps=8)
    module, _ = train(start, loss, task.train, 60)
    assert regret(task.oracle, module, task.train) < 0.9 * before
