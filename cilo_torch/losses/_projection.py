"""The projection behind each prox, by fully corrective Frank-Wolfe (Wolfe, 1976).

For g(θ) = max −⟨ĉ(θ), w⟩ over a set of policies, the prox at λ is λ + μa, where a = mean Φᵀw at the
policy that minimises ⟨ĉ(λ), w⟩ + μ‖a‖²/2. For a linear predictor that is the projection of λ onto
−μU. A policy is kept only as its *atom*: a, followed by ⟨ĉ(λ), w⟩ and its mean true cost.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

PREDICTED, TRUE = -2, -1

# Given a move θ − λ and an allowed error: the best atom for ĉ(θ), and its error at most.
Minimizer = Callable[[Tensor, float], tuple[Tensor, float]]


@dataclass(frozen=True)
class Projection:
    """A mix of atoms.

    Attributes:
        move: θ − λ.
        objective: −M(λ), where M is the Moreau envelope.
        true_cost: The mixed policy's mean true cost.
        gap: The duality gap. It bounds ‖θ − θ*‖² / 2μ.
    """

    atoms: Tensor
    weights: Tensor
    move: Tensor
    objective: float
    true_cost: float
    gap: float
    steps: int
    converged: bool


def project(
    minimize: Minimizer,
    atoms: Tensor,
    weights: Tensor,
    smoothing: float,
    tol: float,
    epsilon: float,
    max_steps: int,
) -> Projection:
    """From the given mix, improve until θ is provably within `tol` × ‖θ − λ‖ of the prox."""
    gap, steps, stalled = 0.0, 0, False
    atoms, weights = _correct(atoms, weights, smoothing)
    while True:
        mix = weights @ atoms
        move = smoothing * mix[:PREDICTED]
        energy = move.dot(move).item() / (2 * smoothing)
        # The predictor's own precision limits how small a gap can be told from zero.
        sizes = atoms[:, PREDICTED].abs() + smoothing * atoms[:, :PREDICTED].square().sum(1)
        enough = tol**2 * energy + epsilon * sizes.max().item()
        atom, error = minimize(move, max(enough / 2, gap / 100))
        descent = mix - atom
        gain = (descent[PREDICTED] + move.dot(descent[:PREDICTED])).item()
        gap, steps = max(gain + error, 0.0), steps + 1
        if gap <= enough or stalled or steps >= max_steps:
            break
        atoms, weights = _correct(
            torch.cat([atoms, atom.unsqueeze(0)]),
            torch.cat([weights, weights.new_zeros(1)]),
            smoothing,
        )
        stalled = error <= enough and torch.equal(weights @ atoms, mix)
    predicted, true_cost = mix[PREDICTED:].tolist()
    converged = gap <= enough * (100 if stalled else 1)
    return Projection(atoms, weights, move, predicted + energy, true_cost, gap, steps, converged)


def _correct(atoms: Tensor, weights: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The best mix that Wolfe's minor cycle reaches, less the atoms that it leaves unused."""
    if len(atoms) == 1:
        return atoms, weights
    # Atoms are close together, so a Gram matrix about the origin would lose their differences.
    mix = weights @ atoms
    offsets = atoms - mix
    spans = offsets[:, :PREDICTED]
    slopes = offsets[:, PREDICTED] + smoothing * (spans @ mix[:PREDICTED])
    # Only this small problem, in one weight an atom, goes to the host.
    gram = (smoothing * (spans @ spans.T)).cpu().numpy()
    kept, shares = _minor_cycle(gram, slopes.cpu().numpy(), weights.cpu().numpy())
    if len(kept) < len(atoms):
        atoms = atoms[torch.from_numpy(kept).to(atoms.device)]
    return atoms, torch.from_numpy(shares).to(atoms.device)


def _minor_cycle(
    gram: NDArray[np.float64], slopes: NDArray[np.float64], shares: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Lower slopes·α + αᵀGα/2 on the simplex, until α is the minimum of its own affine hull."""
    size = max(gram.diagonal().max(), np.abs(slopes).max()) or 1.0
    count = len(shares)
    system = np.ones((count + 1, count + 1))
    # With dependent atoms the ridge turns a ray of descent into a long step, which drops one.
    system[1:, 1:] = gram / size + 1e-14 * np.eye(count)
    system[0, 0] = 0
    targets = np.append(1.0, -slopes / size)
    kept = np.arange(count)
    while True:
        rows = np.append(0, kept + 1)
        goal = np.linalg.solve(system[rows][:, rows], targets[rows])[1:]
        if (goal > 0).all():
            return kept, goal / goal.sum()
        reach = np.where(goal > 0, np.inf, shares / np.maximum(shares - goal, 1e-300))
        leaving = reach.argmin()
        shares = np.delete(shares + reach[leaving] * (goal - shares), leaving).clip(min=0)
        kept = np.delete(kept, leaving)
