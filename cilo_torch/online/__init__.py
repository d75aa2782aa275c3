"""Online learning: policies that decide one round at a time, and learn from each round.

A *policy* picks one of n actions in each round, and then sees rewards. Its *regret* is what the
best fixed action would have earned in total, minus what the policy earned. `Hedge` sees every
action's reward, while a *bandit* policy such as `EXP3` sees only that of the action it took.
`simulate` plays a policy against a table of rewards or an adversary.

Two classes work with an oracle. `Selector` learns which of several trained predictors to follow,
and `Explorer` learns the costs themselves from what its own decisions paid.
"""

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
