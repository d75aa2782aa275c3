"""The regression of what was paid on the features and the decisions."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from cilo_torch._checks import whole_number
from cilo_torch._modules import copy_of
from cilo_torch.logs._coverage import span_of
from cilo_torch.logs._logged import Logged, Seen, checked
from cilo_torch.logs._networks import (
    Network,
    Standardized,
    fitted,
    is_clearly_above_zero,
    outputs_of,
    split_into,
)
from cilo_torch.logs._polynomial import Polynomial
from cilo_torch.oracles import Oracle

_POLYNOMIALS = ("a constant", "a linear model", "a quadratic polynomial", "a cubic polynomial")
_ROWS_AT_ONCE, _FEWEST_FOR_A_NETWORK = 8192, 100

# From a fold's number to a model that was fitted without that fold.
Fit = Callable[[int], nn.Module]


class Regression(nn.Module):
    """A model of the mean costs given the features, fitted to a log of decisions.

    The model f is fitted by squared error so that

        f(x)·z ≈ C

    where x is a row's features, z its decision and C what was paid. If the log has the costs of
    single items, f is fitted to those. Creating it tries polynomials up to the third degree and a
    small network, as far as the size of the log allows, and keeps the one with the lowest error on
    held-out rows.

    Args:
        oracle: The optimisation problem that the logged decisions were made for.
        log: The log to fit.
        module: Your own network from features to costs. Copies of it are trained on standardised
            features, and one with nothing to train is used as it is. None makes the automatic
            choice above.
        folds: The rows are split into this many parts, and one model is fitted without each part.
        seed: The seed of that split and of the training.

    Attributes:
        name: The chosen model in words, such as "a linear model".
        held_out: The predicted costs of each row of the log, `(rows, dim)`, from the model that was
            fitted without that row.

    Examples:
        The first option always costs 1, and the second 1 + x:

        >>> import torch
        >>> from cilo_torch import logs, oracles
        >>> x, taken = torch.linspace(0, 1, 40)[:, None], torch.arange(40) % 2
        >>> log = logs.Logged(x, taken, paid=1 + taken * x[:, 0])
        >>> logs.Regression(oracles.Simplex(2), log)(torch.tensor([[0.5]])).round(decimals=2)
        tensor([[1.0000, 1.5000]], dtype=torch.float64)
    """

    def __init__(
        self,
        oracle: Oracle,
        log: Logged,
        module: nn.Module | None = None,
        *,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self._choose(checked(oracle, log), module, folds, seed)

    def _choose(self, seen: Seen, module: nn.Module | None, folds: int, seed: int) -> None:
        nn.Module.__init__(self)
        if len(seen) < whole_number("folds", folds, 2):
            raise ValueError(
                f"the log has {len(seen)} rows, which is too few to split into {folds} folds; use "
                "more rows or fewer folds"
            )
        parts, lowest = split_into(folds, len(seen), seed), None
        self._shape = seen.features.shape[1:]
        for name, fit in _Candidates(seen, parts, seed).by_name(module).items():
            models, costs = [], torch.zeros_like(seen.amounts)
            for fold in range(folds):
                models.append(fit(fold))
                costs[parts == fold] = _predicted(models[-1], seen.features[parts == fold])
                errors = seen.errors(costs)
                if lowest is not None and is_clearly_above_zero(
                    (errors - lowest)[parts <= fold], 1
                ):
                    break
            else:
                if lowest is None or errors.mean() < lowest.mean():
                    self.name, self.held_out, self._models, lowest = name, costs, models, errors

    def forward(self, features: Tensor) -> Tensor:
        """Map features `(rows, ...)` to costs `(rows, dim)`, averaged over the folds' models."""
        if (features := torch.as_tensor(features)).shape[1:] != self._shape:
            raise ValueError(
                f"a row's features must have shape {tuple(self._shape)}, as in the log that was "
                f"fitted, got {tuple(features.shape[1:])}"
            )
        total = sum(_predicted(model, features.cpu()) for model in self._models)
        return torch.as_tensor(total / len(self._models), device=features.device)


def plain_regression(oracle: Oracle, log: Logged, *, seed: int = 0) -> nn.Module:
    """Fit costs that are linear in the features to what a log paid, by least squares.

    This is the baseline that `training.search` compares with when it trains on a log.

    Args:
        oracle: The optimisation problem that the logged decisions were made for.
        log: The log to fit.
        seed: The seed of the training, which is used only if the problem is too large to fit
            exactly.

    Returns:
        A module that maps features `(rows, ...)` on the CPU to costs `(rows, dim)`.

    Examples:
        The first option always costs 1, and the second 1 + x:

        >>> import torch
        >>> from cilo_torch import logs, oracles
        >>> x = torch.tensor([[0.0], [0.0], [1.0], [1.0]])
        >>> log = logs.Logged(x, [0, 1, 0, 1], paid=[1.0, 1.0, 1.0, 2.0])
        >>> model = logs.plain_regression(oracles.Simplex(2), log)
        >>> model(torch.tensor([[0.5]])).round(decimals=2).tolist()
        [[1.0, 1.5]]
    """
    seen = checked(oracle, log)
    candidates = _Candidates(seen, torch.zeros(len(seen), dtype=torch.long), seed)
    inputs, span = candidates.inputs, candidates.span
    if Polynomial.is_affordable(inputs, span, 1, seen):
        linear = Polynomial(inputs, span, 1)
        return linear.least_squares(linear.moments(seen))

    def layer() -> nn.Module:
        outputs = 1 if inputs.is_by_item else oracle.dim
        return nn.Sequential(nn.Linear(len(inputs.mean), outputs), nn.Flatten())

    return candidates.network(layer, inputs, 1)


class _Candidates:
    def __init__(self, seen: Seen, parts: Tensor, seed: int) -> None:
        self.seen, self.parts, self.seed = seen, parts, seed
        self.inputs, self.span = Standardized(seen.features, seen.amounts.shape[1]), span_of(seen)
        self._moments: dict[int, tuple[Polynomial, Tensor]] = {}

    def by_name(self, module: nn.Module | None) -> dict[str, Fit]:
        if module is not None:
            return {f"your {type(module).__name__}": self._own(module)}
        fits: dict[str, Fit] = {
            name: partial(self.polynomial, degree)
            for degree, name in enumerate(_POLYNOMIALS)
            if Polynomial.is_affordable(self.inputs, self.span, degree, self.seen)
        }
        if len(self.seen) >= _FEWEST_FOR_A_NETWORK:
            build = partial(Network, self.inputs, len(self.span))
            fits["a network"] = partial(self.network, build, self.inputs)
        return fits

    def polynomial(self, degree: int, fold: int) -> Polynomial:
        if degree not in self._moments:
            model, folds = Polynomial(self.inputs, self.span, degree), self.parts.unique()
            moments = [model.moments(self.seen[self.parts == each]) for each in folds]
            self._moments[degree] = model, torch.stack(moments)
        model, stacked = self._moments[degree]
        return model.shrunk(stacked[torch.arange(len(stacked)) != fold].sum(0))

    def network(self, build: Callable[[], nn.Module], inputs: nn.Module, fold: int) -> nn.Module:
        seen, (rows,) = self.seen, (self.parts != fold).nonzero().T
        level = self.polynomial(0, fold)(seen.features[:1])
        error = seen[rows].errors(level).mean().item() or 1.0
        scale = (error / (seen.amounts[rows].square().sum(1).mean().item() or 1.0)) ** 0.5
        prepared = inputs(seen.features)

        def losses(network: nn.Module, batch: Tensor) -> Tensor:
            return seen[batch].errors(level + scale * outputs_of(network, prepared[batch])) / error

        return _Correction(inputs, fitted(build, losses, rows, self.seed + fold), level, scale)

    def _own(self, module: nn.Module) -> Fit:
        if not isinstance(module, nn.Module):
            raise TypeError(f"the regression must be an nn.Module, got {type(module).__name__}")
        module, features = copy_of(module).cpu(), self.seen.features
        try:
            with torch.no_grad():
                shape = outputs_of(copy_of(module).eval(), self._for(module)(features[:2])).shape
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"the regression fails on the log's features: {error}") from error
        if shape != self.seen.amounts[:2].shape:
            raise ValueError(
                f"the regression must give {len(self.span)} costs for each row, but it gives "
                f"shape {tuple(shape[1:])}"
            )
        if not any(weights.requires_grad for weights in module.parameters()):
            return lambda fold: _Correction(nn.Identity(), module.eval(), torch.zeros(()), 1.0)
        return partial(self.network, partial(copy_of, module), self._for(module))

    def _for(self, module: nn.Module) -> nn.Module:
        """What prepares the features for a user's module."""
        features = self.seen.features
        has_table = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules())
        if has_table and not features.is_floating_point():
            return nn.Identity()
        if self.inputs.is_by_item:
            return self.inputs
        return nn.Sequential(self.inputs, nn.Unflatten(1, features.shape[1:]))


class _Correction(nn.Module):
    """A constant level of the costs, plus a network that works near unit size."""

    def __init__(self, inputs: nn.Module, network: nn.Module, level: Tensor, scale: float) -> None:
        super().__init__()
        self.inputs, self.network, self.level, self.scale = inputs, network, level, scale

    def forward(self, features: Tensor) -> Tensor:
        return self.level + self.scale * outputs_of(self.network, self.inputs(features))


@torch.no_grad()
def _predicted(model: nn.Module, features: Tensor) -> Tensor:
    return torch.cat([model(part) for part in features.split(_ROWS_AT_ONCE)])
