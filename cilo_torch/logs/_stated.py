"""The weights of a log that states its policy's probabilities.

If z was taken with chance p, then zzᵀ/p has the mean G = Σ zzᵀ, summed over the decisions that the
policy can take. So G⁺z/p does what Σ⁺z does, and needs only the chance of the decision taken.
"""

import logging

import torch
from torch import Tensor

from cilo_torch.logs._behaviour import given_values, groups_of
from cilo_torch.logs._coverage import whitening
from cilo_torch.logs._logged import Logged, Seen

_MOST_SEEN_ONCE = 0.02


def stated_weights(log: Logged, seen: Seen) -> Tensor | None:
    """The weights from the log's own probabilities, or None if the policy has to be estimated."""
    amounts, chances = seen.amounts, log.probabilities
    if chances is None:
        return log.weights if log.weights is None or seen.is_total else log.weights * amounts
    taken = amounts if seen.decisions is None else seen.decisions[:, : amounts.shape[1]]
    is_one_of_n = torch.equal(taken, (amounts != 0).double()) and bool((taken.sum(1) <= 1).all())
    if chances.ndim == 2:
        if seen.is_total and not is_one_of_n:
            raise ValueError(
                "when a log has only the total paid, a chance for each item is not enough unless "
                "each decision is a single option; give probabilities of shape (rows,), with the "
                "chance of each row's whole decision, or leave probabilities out"
            )
        for row, item in ((amounts != 0) & (chances == 0)).nonzero()[:1].tolist():
            raise ValueError(
                f"item {item} was used or seen in row {row}, but probabilities gives it a chance "
                "of 0 there"
            )
        return amounts / chances.where(chances > 0, 1)
    if is_one_of_n:
        return amounts / chances.unsqueeze(1)
    if (groups := groups_of(given_values(seen.problem, len(seen)))) is None:
        logging.getLogger("cilo_torch").warning(
            "The log's probabilities are not used, because too few rows share the same `given` "
            "values. The chances of the logged decisions are estimated from the log instead; pass "
            "weights= to state them exactly",
        )
        return None
    weights = torch.zeros_like(amounts)
    for rows in groups.argsort(stable=True).split(groups.bincount().tolist()):
        weights[rows] = _in_one_problem(taken[rows], amounts[rows], chances[rows], seen.is_total)
    return weights


def _in_one_problem(taken: Tensor, amounts: Tensor, chances: Tensor, is_total: bool) -> Tensor:
    _, kinds, counts = taken.unique(dim=0, return_inverse=True, return_counts=True)
    shares = 1 / counts[kinds].double()
    # Unless the log holds nearly every decision that the policy can take, G must be estimated.
    adds_up = abs((shares * chances).sum() - 1) < 1e-3
    if not adds_up and (counts == 1).sum() > _MOST_SEEN_ONCE * len(amounts):
        shares = 1 / (len(amounts) * chances)
    if not is_total:
        return (amounts / (shares @ amounts) / chances.unsqueeze(1)).nan_to_num()
    if not amounts.any():
        return amounts
    root = whitening(amounts * (len(amounts) * shares).sqrt().unsqueeze(1))
    return amounts @ root @ root.T / chances.unsqueeze(1)
