import torch
from torch import nn

from cilo_torch.training._averaging import Scored, average, comes_close

NOISE = torch.tensor([1.0, -1.0] * 50)  # Its mean has a standard error of 0.1.


def model(weight, regrets):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, weight)
    return Scored(layer, regrets)


MODELS = [
    model(9, 2.2 + NOISE),
    model(4, 2.1 + NOISE),
    model(2, 2 + 0 * NOISE),
    model(9, 2.01 + 0 * NOISE),
]


def test_only_models_within_the_paired_noise_are_averaged():
    mean, places = average(MODELS, lambda layer: Scored(layer, 2 + NOISE))
    assert (places, mean.predictor.weight.item()) == ([2, 1], 3)
    assert MODELS[2].predictor.weight.item() == 2


def test_a_mean_that_is_plainly_worse_gives_way_to_the_best():
    mean, places = average(MODELS, lambda layer: Scored(layer, 3 + NOISE))
    assert (places, mean.predictor.weight.item()) == ([2], 2)


def test_one_enormous_regret_is_not_excused_by_its_own_standard_error():
    best = Scored(nn.Identity(), torch.ones(30))
    for outlier, is_close in ((5.0, True), (5000.0, False)):
        regrets = torch.cat([torch.ones(29), torch.tensor([outlier])])
        assert comes_close(Scored(nn.Identity(), regrets), best) == is_close
