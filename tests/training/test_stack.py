"""Models that train as one batch end where they would have alone."""

from functools import partial

import pytest
import torch
from lightning import Callback, Trainer
from torch import nn
from torch.testing import assert_close

from cilo_torch import data, losses, oracles, predictors
from cilo_torch.training import DecisionData, DecisionModule, Method, _stack, load, search
from tests import networks

TASK = data.trips(90, test_rows=1)
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def run(predictor, trainer=(), **options):
    train, val = ((x.double(), c.double(), given) for x, c, given in (TASK.train, TASK.val))
    options = {"methods": ["spo+", "cilo"], "batch_size": 40, "progress": False} | options
    trainer = {"max_steps": 6, "val_check_interval": 3, **dict(trainer)}
    return search(predictor, TASK.oracle, train, val, trainer=trainer, **options)


@pytest.mark.parametrize("kind", [predictors.Linear, partial(predictors.MLP, hidden=4)])
def test_together_and_one_at_a_time_give_the_same_candidates(kind, monkeypatch):
    sizes, together = [], _stack.together

    def counted(each, *rest, **keywords):
        sizes.append(len(each))
        return together(each, *rest, **keywords)

    monkeypatch.setattr(_stack, "together", counted)
    predictor = kind(5, TASK.oracle.dim)
    stacked = run(predictor, seeds=2)
    assert set(sizes) == {6 if kind is predictors.Linear else 2}
    alone = run(predictor, {"callbacks": Callback()}, seeds=2)
    assert sizes[-1] == 1
    for ours, theirs in zip(stacked.candidates, alone.candidates, strict=True):
        assert ours.name == theirs.name
        assert ours.scores == pytest.approx(theirs.scores)
    assert_close(stacked.best(TASK.val[0].double()), alone.best(TASK.val[0].double()))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", networks.KINDS)
def test_any_network_trains_from_several_seeds_and_loads(name, tmp_path):
    network, *split = networks.make(name)
    options = {"methods": [], "seeds": 2, "batch_size": 6, "directory": tmp_path, "progress": False}
    trainer = {"max_steps": 2, "logger": False}
    result = search(
        network, oracles.Simplex(networks.COSTS), split, split, trainer=trainer, **options
    )
    assert [each.settings["seed"] for each in result.candidates] == [0, 1]
    loaded = load(tmp_path / "best.ckpt", predictor=network)
    assert_close(loaded.predictor(split[0]), result.best(split[0]))


def test_only_networks_that_vmap_takes_are_vectorised():
    shares = torch.randn(2, 3, 4)
    for layer, can in ((nn.ReLU, True), (nn.Dropout, False), (partial(nn.BatchNorm1d, 4), False)):
        models = [nn.Sequential(nn.Linear(4, 4), layer()) for _ in range(2)]
        assert _stack._can_vectorise(models, shares) == can


def test_a_candidate_that_diverges_takes_no_other_with_it():
    class Fragile(losses.MSELoss):
        def __init__(self, oracle, breaks):
            super().__init__(oracle)
            self.factor = torch.nan if breaks else 1.0

        def row_losses(self, *arguments):
            return self.factor * super().row_losses(*arguments)

    plan = [{"breaks": breaks, "rate": 0.1} for breaks in (True, False)]
    result = run(predictors.Linear(5, TASK.oracle.dim), methods=[Method("own", Fragile, plan)])
    assert [each.name for each in result.candidates] == ["mse", "own_breaks=False_rate=0.1"]


def test_each_network_has_its_own_rate_and_decay_and_predicts_with_its_mean_weights():
    oracle, models = oracles.Simplex(2), [nn.Linear(1, 2, bias=False) for _ in range(2)]
    before = [each.weight.detach().clone() for each in models]
    modules = [
        DecisionModule(model, losses.MSELoss(oracle), learning_rate=rate)
        for model, rate in zip(models, (0.1, 0.2), strict=True)
    ]
    stack = _stack.Stack(modules, weight_decays=[0.5, 1.0])
    # With features of zero there is no gradient, so only the decay moves the weights.
    rows = DecisionData(oracle, (torch.zeros(4, 1), torch.rand(4, 2)))
    Trainer(max_steps=2, accelerator="cpu", limit_val_batches=0, **QUIET).fit(stack, rows)
    for model, mean, start, factor in zip(models, stack.averages, before, (0.95, 0.8), strict=True):
        assert_close(model.weight, start * factor**2)
        assert_close(mean.weight, start * (factor + factor**2) / 2)
