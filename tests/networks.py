"""Small networks with the parts that people's own have."""

import warnings

import torch
from torch import nn

COSTS = 4


class OnceDifferentiableTanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, inputs):
        ctx.save_for_backward(inputs)
        return inputs.tanh()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gradient):
        return gradient * (1 - ctx.saved_tensors[0].tanh() ** 2)


class Custom(nn.Module):
    def forward(self, inputs):
        return OnceDifferentiableTanh.apply(inputs)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.cell = kind(2, 4, batch_first=True)

    def forward(self, inputs):
        return self.cell(inputs.unflatten(-1, (2, 2)))[0][:, -1]


def attention():
    layer = nn.TransformerEncoderLayer(2, 2, 4, dropout=0, batch_first=True, norm_first=True)
    encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)
    return [nn.Linear(4, 4), nn.Unflatten(-1, (2, 2)), encoder, nn.Flatten(-2)]


def tied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    return [first, nn.Tanh(), second, nn.Tanh(), first]


def weight_normed():
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        older = nn.utils.weight_norm(nn.Linear(4, 4))
    return [older, nn.Tanh(), nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))]


def scripted():
    with warnings.catch_warnings(action="ignore"):
        return [torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.Tanh()))]


def frozen():
    fixed = [nn.Linear(4, 4).requires_grad_(False), nn.BatchNorm1d(4).eval()]
    return [*fixed, nn.Linear(4, 4), nn.Tanh(), nn.BatchNorm1d(4)]


KINDS = {
    "attention": attention,
    "bag": lambda: [nn.EmbeddingBag(6, 4), nn.Dropout(0.2), nn.Tanh()],
    "sparse": lambda: [nn.Embedding(6, 1, sparse=True), nn.Flatten()],
    "lstm": lambda: [Recurrent(nn.LSTM)],
    "gru": lambda: [Recurrent(nn.GRU)],
    "custom": lambda: [nn.Linear(4, 4), Custom()],
    "lazy": lambda: [nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.Tanh()],
    "tied": tied,
    "weight-norm": weight_normed,
    "scripted": scripted,
    "frozen": frozen,
}


def make(name, rows=24, dtype=torch.float32):
    """A network with its features and costs, the same each time."""
    torch.manual_seed(0)
    network = nn.Sequential(*KINDS[name](), nn.Linear(4, COSTS)).to(dtype)
    features, costs = torch.randn(rows, 4, dtype=dtype), torch.randn(rows, COSTS, dtype=dtype)
    return network, torch.randint(6, (rows, 4)) if name in ("bag", "sparse") else features, costs


def modes(network):
    return [part.training for part in network.modules()]
