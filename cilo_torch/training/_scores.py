"""The metric that training scores with."""

from cilo_torch.metrics import Scores


class TrustingScores(Scores):
    """Takes true decisions as proof that their costs were checked."""

    trusts_costs = True
