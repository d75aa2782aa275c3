import pytest
import torch
from lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from cilo_torch import losses, metrics, oracles
from cilo_torch.training import DecisionData, DecisionModule
from tests import problems

BARE = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_an_epoch_has_each_row_once_in_equal_batches():
    oracle, costs = oracles.Simplex(3), torch.randn(21, 3)
    data = DecisionData(oracle, (torch.arange(21.0).unsqueeze(1), costs), batch_size=10)
    batches = list(data.train_dataloader())
    rows, true, decisions = map(torch.cat, zip(*batches, strict=True))
    order = rows.flatten().long()
    assert [len(batch[0]) for batch in batches] == [7, 7, 7]
    assert sorted(order.tolist()) == list(range(21)) != order.tolist()
    assert torch.equal(true, costs[order])
    assert torch.equal(decisions, oracle(true))


def test_true_decisions_are_solved_once():
    calls = []
    oracle = oracles.from_function(lambda c: calls.append(1) or problems.pick_two(False, c), 5)
    data = DecisionData(oracle, (torch.randn(10, 2), torch.randn(10, 5)), batch_size=5)
    module = DecisionModule(nn.Linear(2, 5), losses.SPOPlusLoss(oracle))
    Trainer(max_epochs=3, **BARE).fit(module, data)
    assert len(calls) == 10 + 3 * 10


@pytest.mark.parametrize("precision", ["32-true", "64-true", "bf16-mixed"])
def test_plain_dataloaders_work(precision):
    oracle, x, c = oracles.Simplex(4), torch.randn(64, 4), torch.rand(64, 4)
    loader = DataLoader(TensorDataset(x, c), batch_size=24)
    module = DecisionModule(nn.Linear(4, 4), losses.CILOLoss(oracle, fraction=0.5))
    trainer = Trainer(max_epochs=2, precision=precision, **BARE)
    trainer.fit(module, loader, loader)
    (scores,) = trainer.test(module, loader, verbose=False)
    decisions = torch.cat(trainer.predict(module, loader))
    assert scores["test/cost"] == pytest.approx((decisions * c).sum(1).mean().item(), abs=0.02)
    expected = metrics.Regret(oracle)(module.float()(x), c).item()
    assert scores["test/regret"] == pytest.approx(expected, rel=0.05)
