"""The full method: warm start, log-CILO, s-CILO and norm restoration."""

import pytest
import torch
from lightning import Trainer

from cilo_torch import data, losses, metrics, oracles, predictors
from cilo_torch.training import DecisionData, SmoothedModule, load, search
from cilo_torch.training._fitting import fit

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::cilo_torch.losses.ProjectionWarning"
)
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def regret(oracle, predictor, split):
    return metrics.Regret(oracle, normalize=False)(predictor(split[0]), split[1]).item()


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


@pytest.mark.parametrize("kind", [losses.SmoothedCILOLoss, losses.LogCILOLoss])
@pytest.mark.parametrize(
    "oracle", [oracles.GridShortestPath(3, 3), oracles.TopK(12, 4, maximize=True)], ids=str
)
def test_an_unreachable_beta_leaves_a_usable_predictor(oracle, kind):
    features = torch.randn(200, 2)
    split = features, 50 + features @ torch.randn(2, 12) + torch.randn(200, 12)
    start = least_squares(oracle, split)
    module = SmoothedModule(start, kind(oracle, slack=0.0, tol=0.05, max_steps=20), split)
    kept = fit(module, DecisionData(oracle, split, split), 60, {"logger": False})
    guess = regret(oracle, lambda _: torch.randn(200, 12), split)
    assert guess - regret(oracle, kept, split) > 0.9 * (guess - regret(oracle, start, split))
    # The surrogate's own minimum is poor at such a β, but a collapsed model would lose to guessing.
    assert regret(oracle, module, split) < guess


def test_it_lowers_a_narrow_networks_training_regret_below_spo_plus():
    task = data.polynomial(400, degree=8, noise=0)
    start = search(
        predictors.MLP(5, 40, hidden=4),
        task.oracle,
        task.train,
        task.val,
        methods=["spo+"],
        progress=False,
        trainer={"max_steps": 100},
    ).predictors["spo+"]
    before = regret(task.oracle, start, task.train)
    loss = losses.SmoothedCILOLoss(task.oracle, slack=0.6 * before, tol=0.05, max_steps=8)
    module, _ = train(start, loss, task.train, 60)
    assert regret(task.oracle, module, task.train) < 0.9 * before
