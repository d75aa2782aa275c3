"""The projection behind each proximal point, by fully corrective Frank-Wolfe (Wolfe, 1976).

A *policy* w is one decision for each row, and Φ is the Jacobian of the predicted costs in the
parameters. For g(θ) = max −⟨ĉ(θ), w⟩ over a set of policies, the proximal point of λ is λ + μa,
where a = mean Φᵀw at the policy that minimises ⟨ĉ(λ), w⟩ + μ‖a‖²/2. For a linear predictor, −μa is
the projection of λ onto −μU, where U is the set of all such a. A policy is kept only as its *atom*,
the vector that holds a, then ⟨ĉ(λ), w⟩, then its mean true cost.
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
    """Improve the given mix until θ is provably within `tol` × ‖θ − λ‖ of the proximal point."""
    gap, steps, earlier_mix = 0.0, 0, None
    (enough,), atoms, weights = _corrected(
        atoms, weights, smoothing, _enough(atoms, weights @ atoms, smoothing, tol, epsilon)
    )
    while True:
        mix = weights @ atoms
        move = smoothing * mix[:PREDICTED]
        atom, error = minimize(move, max(enough / 2, gap / 100))
        descent = mix - atom
        # All that the host must know of this step, and of the next one's weights, is one read.
        (enough, gain, energy, predicted, true_cost, is_same), *following = _corrected(
            torch.cat([atoms, atom.unsqueeze(0)]),
            torch.cat([weights, weights.new_zeros(1)]),
            smoothing,
            _enough(atoms, mix, smoothing, tol, epsilon),
            descent[PREDICTED] + move.dot(descent[:PREDICTED]),
            move.dot(move) / (2 * smoothing),
            *mix[PREDICTED:],
            mix.new_zeros(()) if earlier_mix is None else (mix == earlier_mix).all(),
        )
        gap, steps = max(gain + error, 0.0), steps + 1
        if gap <= enough or is_same or steps >= max_steps:
            break
        (atoms, weights), earlier_mix = following, mix if error <= enough else None
    converged = gap <= enough * (100 if is_same else 1)
    return Projection(atoms, weights, move, predicted + energy, true_cost, gap, steps, converged)


def _enough(atoms: Tensor, mix: Tensor, smoothing: float, tol: float, epsilon: float) -> Tensor:
    """The gap to stop at. The predictor's precision limits how small a gap can be told from 0."""
    sizes = atoms[:, PREDICTED].abs() + smoothing * atoms[:, :PREDICTED].square().sum(1)
    return tol**2 * smoothing / 2 * mix[:PREDICTED].square().sum() + epsilon * sizes.max()


def _corrected(
    atoms: Tensor, weights: Tensor, smoothing: float, *scalars: Tensor
) -> tuple[list[float], Tensor, Tensor]:
    """The scalars, then the best mix that Wolfe's minor cycle reaches, less its unused atoms."""
    # Atoms are close together, so a Gram matrix about the origin would lose their differences.
    mix = weights @ atoms
    offsets = atoms - mix
    spans = offsets[:, :PREDICTED]
    slopes = offsets[:, PREDICTED] + smoothing * (spans @ mix[:PREDICTED])
    gram, count = smoothing * (spans @ spans.T), len(atoms)
    # Only this small problem, in one weight an atom, goes to the host.
    numbers = torch.cat([gram.flatten(), slopes, weights, torch.stack(scalars)]).cpu().numpy()
    small, read = numbers[: -len(scalars)].reshape(-1, count), numbers[-len(scalars) :].tolist()
    if count == 1:
        return read, atoms, weights
    kept, shares = _minor_cycle(small[:count], small[count], small[count + 1])
    if len(kept) < count:
        atoms = atoms[torch.from_numpy(kept).to(atoms.device)]
    return read, atoms, torch.from_numpy(shares).to(atoms.device)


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
