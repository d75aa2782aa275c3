"""Take a gradient through every loss and layer that the installed library exports.

It also compiles a linear, a quadratic and a conic cvxpy problem, which leans on cvxpy's internals.
"""

import cvxpy as cp
import torch

from cilo_torch import layers, losses, oracles

BASES = {"Layer", "Loss", "ProximalLoss", "RowLoss", "DecisionLoss"}
NEED_A_TARGET = losses.CILOLoss, losses.ProximalLoss
FOR_A_PLAN = {"PinballLoss": (), "RealisedLoss": (), "LinearisedLoss": (losses.SPOPlusLoss,)}

torch.manual_seed(0)
oracle, features, costs = oracles.GridShortestPath(3, 3), torch.randn(16, 3), torch.rand(16, 12)
for package, base in ((losses, losses.Loss), (layers, layers.Layer)):
    for name in sorted({*package.__all__} - BASES - FOR_A_PLAN.keys()):
        if not (isinstance(kind := getattr(package, name), type) and issubclass(kind, base)):
            continue
        built = kind(oracle, slack=0.01) if issubclass(kind, NEED_A_TARGET) else kind(oracle)
        loss = losses.DecisionLoss(built) if package is layers else built
        model = torch.nn.Linear(3, 12)
        inputs = (model, features) if isinstance(loss, losses.ProximalLoss) else (model(features),)
        (value := loss(*inputs, costs)).backward()
        assert value.isfinite(), name
        assert 0 < model.weight.grad.norm() < torch.inf, name
        print(f"{name}: {value.item():.3g}")

plan = oracles.Newsvendor(short=3, over=1, capacity=4, dim=12)
for name, arguments in FOR_A_PLAN.items():
    scenarios = torch.rand(16, 12, 5, requires_grad=True)
    (value := getattr(losses, name)(plan, *arguments)(scenarios, costs)).backward()
    assert scenarios.grad is not None
    assert 0 < scenarios.grad.norm() < torch.inf, name
    print(f"{name}: {value.item():.3g}")

price, amounts = cp.Parameter(2), cp.Variable(2)
for norm, least in ((1, -4), (2, -5)):
    ball = cp.Problem(cp.Minimize(price @ amounts), [cp.norm(amounts, norm) <= 1])
    assert abs(oracles.from_cvxpy(ball, price).value(torch.tensor([3.0, 4.0])) - least) < 1e-4
risk = cp.Problem(cp.Minimize(price @ amounts + cp.sum_squares(amounts)), [cp.abs(amounts) <= 1])
assert abs(oracles.from_cvxpy(risk, price).value(torch.tensor([1.0, 4.0])) + 3.25) < 1e-4
