"""Learn to route trips in a plain torch loop. See docs/routes.md."""

import copy

import matplotlib.pyplot as plt
import torch

from cilo_torch import losses, metrics, oracles

# 1. Build a town of 6 x 6 crossings, joined by two-way streets.
torch.manual_seed(0)
streets = [((x, y), (x + 1, y)) for x in range(5) for y in range(6)]
streets += [((x, y), (x, y + 1)) for x in range(6) for y in range(5)]
town = oracles.ShortestPath(streets, directed=False)

# 2. Make up 3,000 trips. A street is quick until its load is high, and then it jams.
conditions = torch.rand(3000, 4)
load = conditions @ torch.randn(4, len(streets)).mul(2).softmax(0)
minutes = (1 + 40 * load**8) * torch.empty_like(load).uniform_(0.9, 1.1)
origins, destinations = ([town.nodes[n] for n in ends] for ends in torch.randint(36, (2, 3000)))
trips = town.bind({"source": origins, "target": destinations})
val, test = slice(2000, 2500), slice(2500, 3000)


# 3. Write the usual training loop. Only the loss and `given` are new.
def regret(model: torch.nn.Module, rows: slice) -> float:
    return metrics.Regret(town)(model(conditions[rows]), minutes[rows], given=trips[rows]).item()


def train(start: torch.nn.Module, loss: losses.Loss, rate: float) -> torch.nn.Module:
    model, snapshots = copy.deepcopy(start), []
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for _ in range(30):
        for rows in torch.randperm(2000).split(250):
            optimizer.zero_grad()
            loss(model(conditions[rows]), minutes[rows], given=trips[rows]).backward()
            optimizer.step()
        snapshots.append(copy.deepcopy(model))
    return min(snapshots, key=lambda snapshot: regret(snapshot, val))


# 4. Train with three losses. Each starts from the model before it.
model: torch.nn.Module = torch.nn.Linear(4, len(streets))
models = {}
for name, loss in {
    "Least squares": losses.MSELoss(town),
    "SPO+": losses.SPOPlusLoss(town),
    "CILO": losses.CILOLoss(town, fraction=0.9),
}.items():
    tried = [train(model, loss, rate) for rate in (0.01, 0.05, 0.3)]
    model = models[name] = min(tried, key=lambda candidate: regret(candidate, val))
    print(f"{name}: {regret(model, test):.1%} test regret")

# 5. Draw one route under the last trip's conditions, and the regret on all test trips.
figure, (streetmap, bars) = plt.subplots(1, 2, figsize=(7.5, 3.6), layout="constrained")
for street, time in zip(streets, minutes[-1].tolist(), strict=True):
    streetmap.plot(*zip(*street, strict=True), color=plt.get_cmap("Reds")(time / 10), linewidth=7)
across = {"source": [(0, 0)], "target": [(5, 5)]}
route = town.routes(town(models["CILO"](conditions[-1:]), given=across), across)[0]
streetmap.plot(*zip(*route, strict=True), color="navy", linewidth=2)
streetmap.set(title="CILO's route; dark streets are jammed", xticks=[], yticks=[])
bars.bar(list(models), [100 * regret(each, test) for each in models.values()])
bars.set(title="Test regret (%)")
figure.savefig("routes-in-your-loop.png")
