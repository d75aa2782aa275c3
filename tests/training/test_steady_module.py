"""The optimiser for short, noisy histories."""

import torch
from lightning import Trainer

from cilo_torch import losses, oracles
from cilo_torch.training import DecisionData
from cilo_torch.training._steady_module import SteadyModule


def test_weight_decay_is_decoupled_from_the_gradient():
    oracle, model = oracles.Simplex(2), torch.nn.Linear(1, 2, bias=False)
    before = model.weight.detach().clone()
    # With features of zero there is no gradient, so only the decay moves the weights.
    data = DecisionData(oracle, (torch.zeros(4, 1), torch.rand(4, 2)))
    module = SteadyModule(model, losses.MSELoss(oracle), None, rate=0.1, weight_decay=0.5)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(max_steps=1, accelerator="cpu", limit_val_batches=0, **quiet).fit(module, data)
    torch.testing.assert_close(model.weight, before * (1 - 0.1 * 0.5))
