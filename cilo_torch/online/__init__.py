"""Online learning: policies that decide one round at a time, and learn from each."""

from cilo_torch.online._adversaries import Adaptive, Adversary, LowerBound, Stochastic, Switching
from cilo_torch.online._exp3 import EXP3, EXP3IX
from cilo_torch.online._experts import Halving, WeightedMajority
from cilo_torch.online._explorer import Exploration, Explorer
from cilo_torch.online._hedge import FollowTheLeader, Hedge
from cilo_torch.online._policy import Policy
from cilo_torch.online._selector import Choice, Selector
from cilo_torch.online._simulate import Simulation, simulate

__all__ = [
    "EXP3",
    "EXP3IX",
    "Adaptive",
    "Adversary",
    "Choice",
    "Exploration",
    "Explorer",
    "FollowTheLeader",
    "Halving",
    "Hedge",
    "LowerBound",
    "Policy",
    "Selector",
    "Simulation",
    "Stochastic",
    "Switching",
    "WeightedMajority",
    "simulate",
]
