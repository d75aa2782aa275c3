"""A training step (forward, backward, Adam) against PyEPO's with OR-Tools GLOP.

One thread and 256 rows. Both sides are given the true decisions. Needs the `peers` extra.
"""

from collections.abc import Callable

import pyepo
import torch
from pyepo.model.ort import shortestPathModel
from timing import race
from torch import Tensor, nn

from cilo_torch import data, losses


def stepper(features: Tensor, dim: int, loss: Callable[[Tensor], Tensor]) -> Callable[[], None]:
    torch.manual_seed(0)
    model = nn.Linear(features.shape[1], dim)
    # So small a rate keeps every side's predictions equally hard, however many steps it takes.
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-6)

    def step() -> None:
        optimizer.zero_grad()
        loss(model(features)).backward()
        optimizer.step()

    return step


def compare(side: int) -> None:
    task = data.polynomial(256, grid=(side, side))
    oracle, (features, costs) = task.oracle, task.train
    best, value = oracle(costs), oracle.value(costs).unsqueeze(1)
    model = shortestPathModel((side, side), solver="glop")
    peer = pyepo.func.SPOPlus(model, processes=1)
    spo, cilo = losses.SPOPlusLoss(oracle), losses.CILOLoss(oracle, fraction=0.5)
    peer_young = pyepo.func.perturbedFenchelYoung(model, n_samples=10, processes=1)
    young = losses.FenchelYoungLoss(oracle, samples=10)
    criteria: dict[str, Callable[[Tensor], Tensor]] = {
        "PyEPO SPO+": lambda predicted: peer(predicted, costs, best, value),
        "SPO+": lambda predicted: spo(predicted, costs, best),
        "CILO": lambda predicted: cilo(predicted, costs, best),
        "PyEPO Fenchel-Young": lambda predicted: peer_young(predicted, best),
        "Fenchel-Young": lambda predicted: young(predicted, costs, best),
        "torch MSE": lambda predicted: nn.functional.mse_loss(predicted, costs),
    }
    times = race({name: stepper(features, oracle.dim, loss) for name, loss in criteria.items()})
    print(f"{side}x{side}:", ", ".join(f"{name} {1e3 * t:.3f} ms" for name, t in times.items()))
    print(
        f"  SPO+ is {times['PyEPO SPO+'] / times['SPO+']:.0f} times faster than PyEPO's; "
        f"a CILO step costs {times['CILO'] / times['SPO+']:.1f} SPO+ steps; "
        f"Fenchel-Young is {times['PyEPO Fenchel-Young'] / times['Fenchel-Young']:.0f} times faster"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for side in (5, 12):
        compare(side)
