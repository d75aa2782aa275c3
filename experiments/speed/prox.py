"""A warm s-CILO step against cvxpy's two projections, and how it grows with the rows.

One thread, and 240 parameters on the 5×5 grid.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean

import cvxpy as cp
import numpy as np
import torch
from torch import nn

from cilo_torch import data, losses, metrics, predictors
from cilo_torch.oracles import ShortestPath
from cilo_torch.training import search

_STEPS, _TOLERANCES = 20, (0.05, 1e-3)


def prepare(rows: int, tol: float) -> tuple[data.Task, nn.Module, losses.SmoothedCILOLoss]:
    torch.set_num_threads(1)
    task = data.polynomial(rows, degree=8, noise=0)
    features, costs = task.train
    linear = predictors.Linear(5, 40)
    start = search(linear, task.oracle, task.train, task.val, methods=[], progress=False).best
    regret = metrics.Regret(task.oracle, normalize=False)(start(features), costs).item()
    loss = losses.SmoothedCILOLoss(task.oracle, slack=0.1 * regret, tol=tol)
    return task, loss.start_from(start, features, costs), loss


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def warm_step(rows: int, tol: float) -> tuple[float, float]:
    """The mean seconds a step of gradient descent, after the first, and the peak memory."""
    task, model, loss = prepare(rows, tol)
    best, seconds = task.oracle(task.train[1]), []
    optimizer = torch.optim.SGD(model.parameters(), lr=loss.get_extra_state()["smoothing"])
    for _ in range(_STEPS + 1):
        began = time.perf_counter()
        optimizer.zero_grad()
        loss(model, *task.train, best).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - began)
    return fmean(seconds[1:]), peak_megabytes()


def cvxpy_step(rows: int, solver: str) -> tuple[float, float]:
    """The solver's own seconds for both projections, and how far its θ are from ours."""
    task, model, loss = prepare(rows, 1e-3)
    oracle, (features, costs) = task.oracle, task.train
    assert isinstance(oracle, ShortestPath)
    ours = loss.proximal_points(model, features, costs)
    incidence = np.zeros((oracle.dim, 25))
    for arc, (tail, head) in enumerate(oracle.edges):
        incidence[arc, [tail, head]] = 1, -1
    inputs = model.inputs(features).numpy()  # type: ignore[operator]
    flows = cp.Variable((rows, oracle.dim), nonneg=True)
    weight = loss.get_extra_state()["smoothing"] * model.cost_scale.item() / rows  # type: ignore[operator]
    shifted = (flows - loss.get_extra_state()["origin"].numpy()[None]) * weight
    point = nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    theta = point + cp.hstack([cp.vec(shifted.T @ inputs, "C"), cp.sum(shifted, 0)])
    paths = flows @ incidence == np.tile(np.eye(25)[0] - np.eye(25)[-1], (rows, 1))
    budget = cp.sum(cp.multiply(costs.numpy(), flows)) / rows <= loss.diagnostics["beta"]
    seconds = distance = 0.0
    for constraints, found in zip(([paths], [paths, budget]), ours, strict=True):
        problem = cp.Problem(cp.Minimize(cp.sum_squares(theta)), constraints)
        problem.solve(solver)
        seconds += problem.solver_stats.solve_time or np.nan
        distance = max(distance, float(np.abs(theta.value - found.numpy()).max()))
    return seconds, distance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = [1000, 10_000, 100_000]
    parser.add_argument("--rows", nargs="+", type=int, default=sizes, help="cvxpy gets the first")
    sizes = parser.parse_args().rows
    peer = np.inf
    for solver in (cp.SCS, cp.CLARABEL, cp.OSQP):
        seconds, distance = cvxpy_step(sizes[0], solver)
        peer = min(peer, seconds)
        print(f"{solver}, less compiling: {seconds:.2f} s; θ differs by {distance:.1e}", flush=True)
    for tol in _TOLERANCES:
        ours, _ = warm_step(sizes[0], tol)
        print(f"tol={tol:g}: {1e3 * ours:.1f} ms, {peer / ours:.0f} times faster")
    for rows in sizes:
        # A fresh process has its own peak.
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            seconds, memory = pool.submit(warm_step, rows, _TOLERANCES[0]).result()
        print(f"{rows} rows: {1e3 * seconds:.0f} ms a step, peak {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
