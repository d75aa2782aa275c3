"""The wrapper that suits a problem and its data."""

from typing import Any

from torch import Tensor, nn

from cilo_torch.oracles import Plan, Problem
from cilo_torch.predictors._forecaster import Forecaster
from cilo_torch.predictors._scaled import Scaled
from cilo_torch.predictors._scenarios import ScenarioForecaster, Scenarios


def scaled_for(
    network: nn.Module,
    features: Tensor,
    true: Tensor,
    problem: Problem,
    *,
    is_series: bool = False,
    **options: Any,
) -> Scaled:
    """Wrap a network as `search` does: in `Scaled`, `Forecaster`, or their forms for scenarios.

    Args:
        network: The network, which is not copied.
        features: The training features.
        true: The true costs or quantities of those rows.
        problem: The oracle, bound to those rows.
        is_series: Whether the features are those that `read_table` builds for a time series.
        **options: Other keywords of `Scaled.from_data`.

    Examples:
        >>> import torch
        >>> from cilo_torch import oracles, predictors
        >>> data = torch.randn(9, 3), torch.rand(9, 2), oracles.Simplex(2).bind()
        >>> type(predictors.scaled_for(predictors.Linear(3, 2), *data)).__name__
        'Scaled'
    """
    kind: Any = Forecaster if is_series else Scaled
    if isinstance(problem.oracle, Plan):
        kind = ScenarioForecaster if is_series else Scenarios
        options["count"] = problem.oracle.scenarios
    return kind.from_data(network, features, true, available=problem.available, **options)
