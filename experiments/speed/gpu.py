"""Every oracle and loss on a GPU, checked against the CPU and timed against all its threads."""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from cilo_torch import data, layers, losses, oracles
from experiments.speed.programs import battery, grid_flow
from experiments.speed.timing import race
from experiments.speed.timing import stepper as training_step

ORACLES: dict[str, Callable[[], oracles.Oracle]] = {
    "Box, 100": lambda: oracles.Box([0] * 100, [1] * 100),
    "Simplex, 100": lambda: oracles.Simplex(100),
    "TopK, 12 of 48": lambda: oracles.TopK(48, 12, maximize=False),
    "Grid, 5×5": lambda: oracles.GridShortestPath(5, 5),
    "Grid, 12×12": lambda: oracles.GridShortestPath(12, 12),
    "ShortestPath, 45 arcs": lambda: oracles.ShortestPath(
        [(tail, head) for head in range(10) for tail in range(head)], 0, 9
    ),
    "Assignment, 10": lambda: oracles.Assignment(10),
    "Knapsack, 30": lambda: oracles.Knapsack(range(1, 31), 100, maximize=True),
    "LinearProgram, 40": lambda: oracles.LinearProgram(**grid_flow(5, 4).arguments),
    "LinearProgram, 144": lambda: oracles.LinearProgram(**battery(48, 1).arguments),
}
LOSSES: dict[str, Callable[[oracles.Oracle], losses.Loss]] = {
    "MSE": losses.MSELoss,
    "SPO+": losses.SPOPlusLoss,
    "CILO": partial(losses.CILOLoss, fraction=0.5),
    "s-CILO": partial(losses.SmoothedCILOLoss, slack=0.5, tol=0.05),
    "log-CILO": partial(losses.LogCILOLoss, slack=0.5, tol=0.05),
    "Fenchel-Young": losses.FenchelYoungLoss,
    "Perturbation gradient": losses.PerturbationGradientLoss,
    "Perturbed": lambda oracle: losses.DecisionLoss(layers.Perturbed(oracle)),
    "Blackbox": lambda oracle: losses.DecisionLoss(layers.Blackbox(oracle)),
    "ImplicitMLE": lambda oracle: losses.DecisionLoss(layers.ImplicitMLE(oracle)),
    "Identity": lambda oracle: losses.DecisionLoss(layers.Identity(oracle)),
}


def report(
    name: str, rows: int, run: Callable[[str], Callable[[], Tensor]], device: str, tolerance: float
) -> None:
    """`run(device)` prepares a function whose result, a number, must not depend on the device."""
    on_host, on_device = run("cpu"), run(device)
    torch.testing.assert_close(on_device().item(), on_host().item(), rtol=tolerance, atol=0)
    # Reading the number waits for the device.
    times = race({"cpu": lambda: on_host().item(), "gpu": lambda: on_device().item()}, 3, 0.05)
    cpu, gpu = times.values()
    print(f"| {name} | {rows} | {1e3 * cpu:.2f} | {1e3 * gpu:.2f} | {cpu / gpu:.2f} |", flush=True)


def solver(oracle: oracles.Oracle, costs: Tensor, device: str) -> Callable[[], Tensor]:
    costs = costs.to(device)
    return lambda: oracle.value(costs).sum()


def stepper(name: str, task: data.Task, model: nn.Module, device: str) -> Callable[[], Tensor]:
    torch.manual_seed(0)  # A noisy loss draws its own seed now.
    model, loss = copy.deepcopy(model).to(device), LOSSES[name](task.oracle)
    features, costs = (part.to(device) for part in task.train)
    best = task.oracle(costs)
    on_parameters = isinstance(loss, losses.SmoothedCILOLoss | losses.LogCILOLoss)

    def step() -> Tensor:
        inputs = (model, features) if on_parameters else (model(features),)
        value = loss(*inputs, costs, best)
        value.backward()
        return value

    return step


def against_peers(rows: int, device: str) -> None:
    """An SPO+ step with Adam on the 12×12 grid. Each rival has one CPU thread."""
    task = data.polynomial(rows, grid=(12, 12), test_rows=1)
    oracle, threads = task.oracle, torch.get_num_threads()

    def ours(where: str) -> Callable[[], None]:
        features, costs = (part.to(where) for part in task.train)
        loss = partial(losses.SPOPlusLoss(oracle), true=costs, true_decisions=oracle(costs))
        return training_step(features, oracle.dim, loss)

    steps = {"device": ours(device), "our CPU path": ours("cpu")}
    if find_spec("pyepo") and find_spec("ortools"):
        import pyepo
        from pyepo.model.ort import shortestPathModel

        (features, costs), spo = task.train, pyepo.func.SPOPlus(shortestPathModel((12, 12)))
        known = costs, oracle(costs), oracle.value(costs).unsqueeze(1)
        steps["PyEPO"] = training_step(features, oracle.dim, lambda costs: spo(costs, *known))
    torch.set_num_threads(1)
    times = race(steps, 3)  # Each step's check of its input waits for the step before.
    torch.set_num_threads(threads)
    ratios = (f"{name} {times[name] / times['device']:.1f}" for name in [*steps][1:])
    print(f"SPO+ at {rows} rows takes {1e3 * times['device']:.2f} ms. Times faster than", *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help='"cpu" tries the script itself')
    parser.add_argument("--rows", nargs="+", type=int, default=[256, 16_384])
    parser.add_argument("--peer-rows", type=int, default=4096)
    options = parser.parse_args()
    where = options.device
    print(torch.cuda.get_device_name(where) if where != "cpu" else where, torch.__version__)
    print(f"| | Rows | CPU ms, {torch.get_num_threads()} threads | Device ms | Times faster |")
    torch.manual_seed(0)
    for rows in options.rows:
        for name, build in ORACLES.items():
            if name.startswith("LinearProgram") and not find_spec("highspy"):
                print(f"| {name} | skipped: highspy is not installed |")
                continue
            oracle = build()
            report(name, rows, partial(solver, oracle, torch.randn(rows, oracle.dim)), where, 1e-4)
        task, model = data.polynomial(rows, test_rows=1), nn.Linear(5, 40)
        for name in LOSSES:  # Noise and the losses' own tolerances differ between devices.
            report(name, rows, partial(stepper, name, task, model), where, 0.1)
    against_peers(options.peer_rows, where)


if __name__ == "__main__":
    main()
