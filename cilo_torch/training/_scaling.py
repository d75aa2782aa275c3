"""Predictors that release 0.1.0 pickled whole look for their class here."""

from cilo_torch.predictors import Scaled

__all__ = ["Scaled"]
