"""`cilo online`."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import torch
from jsonargparse import Namespace
from torch import Tensor

from cilo_torch import online
from cilo_torch._checks import whole_number
from cilo_torch._commands.evaluate import opened
from cilo_torch._commands.job import Job
from cilo_torch._commands.source import Source, stored_settings
from cilo_torch._commands.tensorboard_failures import naming_log_failures
from cilo_torch._files import unused_path
from cilo_torch._lightning import run_logger
from cilo_torch._names import how_many
from cilo_torch.data import Table, read_table
from cilo_torch.inference import Checkpoint, DecisionModel

PolicyName = Literal["Hedge", "EXP3", "EXP3IX", "FollowTheLeader", "Halving", "WeightedMajority"]
Rewards = Tensor | online.Stochastic | online.Switching | online.LowerBound | online.Adaptive
_ACTIONS, _HORIZON = 10, 10_000


@dataclass(frozen=True)
class _Contest:
    """Rewards to play. Where `sign` is −1 they are negated costs, and are reported as costs."""

    name: str
    rewards: Rewards
    actions: list[str]
    horizon: int
    reward_range: tuple[float, float] = (0.0, 1.0)
    sign: int = 1


@dataclass
class Online:
    """Compare policies that learn, round by round, which action pays best.

    In each round a policy picks one action, and learns from the rewards that it sees. Its
    regret is what the best single action would have earned over all rounds, minus what the
    policy earned. The rewards are simulated (--adversary), read from a table (--rewards), or
    earned by the decisions of trained models (--checkpoints). The command prints each policy's
    regret and the theoretical bound on it, and writes their curves to tensorboard/ in
    --trainer.default_root_dir.

    For example:

        cilo online --rewards clicks.csv --columns "ad_*" --policies "[EXP3,EXP3IX]"

    Args:
        policies: The policies to compare, as a list. EXP3 and EXP3IX see only the reward of the
            action that they chose, and the others see every action's. Halving and WeightedMajority
            need rewards of 0 or 1.
        adversary: How to simulate rewards. stochastic gives each action a fixed chance of paying,
            switching changes which action is best, lower_bound hides one action that is barely
            better, and adaptive pays nothing for the action that the policy favours. By default it
            is stochastic, unless you give --rewards or --checkpoints.
        actions: The number of actions in a simulation. By default, 10.
        horizon: The number of rounds. By default it is 10,000 in a simulation, and otherwise one
            for each row or instance of the table.
        rewards: A table of rewards to replay in place of a simulation, with a row for each round
            and a column for each action.
        columns: The columns of --rewards that are actions, as a name, a pattern or a list. By
            default, all of them.
        reward_range: The lowest and the highest possible reward in --rewards, as in "[0,5]". A
            reward outside this range is an error.
        checkpoints: A list of checkpoints to use as the actions, in place of a simulation. Each
            instance of --data.path that no model was trained or chosen on is one round, in which a
            policy chooses which model decides.
        runs: How many times each policy plays, independently. The results are averaged.
        rate: The learning rate of Hedge, EXP3 and EXP3IX: a number, or anytime for a rate that
            falls as the rounds go by. By default, the rate that theory recommends for --horizon.
        share: The fraction of their weight that Hedge, EXP3 and EXP3IX spread evenly over the
            actions after each round, so that they can follow a best action that changes. Use about
            the number of changes divided by the number of rounds.
        estimator: How EXP3 estimates the rewards that it did not see: by reweighting the loss or
            the reward of the chosen action. Only loss has a guarantee on regret.
    """

    policies: list[PolicyName] = field(default_factory=lambda: ["Hedge", "EXP3", "EXP3IX"])
    adversary: Literal["stochastic", "switching", "lower_bound", "adaptive"] | None = None
    actions: int | None = None
    horizon: int | None = None
    rewards: str | None = None
    columns: list[str] | str = "*"
    reward_range: tuple[float, float] = (0.0, 1.0)
    checkpoints: list[str] | None = None
    runs: int = 100
    rate: float | Literal["anytime"] | None = None
    share: float = 0.0
    estimator: Literal["loss", "reward"] = "loss"

    def run(self, job: Job) -> None:
        folder = Path(job.options.get("default_root_dir", "runs/online"))
        with naming_log_failures(folder / "tensorboard"):
            self._play(job.model, job.source, folder, job.config_text)

    def _play(self, model: Namespace, source: Source, folder: Path, config_text: str) -> None:
        if sum(given is not None for given in (self.adversary, self.rewards, self.checkpoints)) > 1:
            raise ValueError("give only one of --adversary, --rewards and --checkpoints")
        if (source.path or source.task) and not self.checkpoints:
            raise ValueError(
                "--data is for --checkpoints only; to replay a table of rewards, pass it as "
                "--rewards"
            )
        whole_number("runs", self.runs)
        if self.horizon is not None:
            whole_number("horizon", self.horizon)
        if self.checkpoints:
            contest = self._among_models(self.checkpoints, model, source)
        else:
            contest = self._simulated(source) if self.rewards is None else self._table(source)
        results = {
            name: online.simulate(self._policy(name, contest), contest.rewards, contest.horizon)
            for name in self.policies
        }
        if not results:
            raise ValueError("--policies must name at least one policy")
        self._report(contest, results)
        logs = unused_path(folder / "tensorboard", "online")
        for name, result in results.items():
            _log_simulation(logs / name, result)
        (logs / "config.yaml").write_text(config_text, encoding="utf-8")
        print(f"See the curves with: tensorboard --logdir {logs.parent}")

    def _policy(self, name: str, contest: _Contest) -> online.Policy:
        count, runs = len(contest.actions), (self.runs,)
        if name == "Halving":
            return online.Halving(count, runs, restarts=True)
        if name == "WeightedMajority":
            return online.WeightedMajority(count, runs)
        if name == "FollowTheLeader":
            return online.FollowTheLeader(count, runs, reward_range=contest.reward_range)
        return getattr(online, name)(
            count,
            contest.horizon if self.rate is None else None,
            None if self.rate == "anytime" else self.rate,
            runs,
            share=self.share,
            reward_range=contest.reward_range,
            **({"estimator": self.estimator} if name == "EXP3" else {}),
        )

    def _simulated(self, source: Source) -> _Contest:
        count = whole_number("actions", _ACTIONS if self.actions is None else self.actions)
        name, horizon, seed = self.adversary or "stochastic", self.horizon or _HORIZON, source.seed
        adversaries: dict[str, Rewards] = {
            "stochastic": online.Stochastic(torch.linspace(0.7, 0.3, count), horizon, seed),
            "switching": online.Switching(count, horizon, seed),
            "lower_bound": online.LowerBound(count, horizon, seed),
            "adaptive": online.Adaptive(),
        }
        return _Contest(name, adversaries[name], [f"action {n}" for n in range(count)], horizon)

    def _table(self, source: Source) -> _Contest:
        assert self.rewards is not None
        reading = ("keys", "drop_incomplete", "missing", "decimal", "thousands", "encoding")
        options = {name: getattr(source, name) for name in reading}
        table = read_table(self.rewards, self.columns, categories={}, dtype=None, **options)
        rewards, names = table.features, table.feature_names
        low, high = self.reward_range
        for row, column in ((rewards < low) | (rewards > high)).nonzero()[:1].tolist():
            raise ValueError(
                f"{self.rewards} has {rewards[row, column]:g} under {names[column]} in round "
                f"{row + 1}, outside [{low:g}, {high:g}]; widen --reward_range, or leave that "
                "column out of --columns"
            )
        return _Contest(self.rewards, rewards, names, self.horizon or len(rewards), (low, high))

    def _among_models(self, paths: list[str], model: Namespace, source: Source) -> _Contest:
        entrants = [_Entrant.load(path, model, source) for path in paths]
        if not (rows := sorted(set.intersection(*(each.new_rows() for each in entrants)))):
            raise ValueError("no instance is new to all the checkpoints; replay a newer table")
        costs, objectives = zip(*(each.replay(rows) for each in entrants), strict=True)
        maximize = entrants[0].model.oracle.maximize
        for path, entrant, own_costs in zip(paths, entrants, costs, strict=True):
            if not torch.equal(own_costs, costs[0]) or entrant.model.oracle.maximize != maximize:
                raise ValueError(
                    f"{path} and {paths[0]} do not decide the same instances, or one maximises "
                    "and the other minimises; replay a table that neither was trained on, with "
                    "the same cost columns"
                )
        sign = 1 if maximize else -1
        rewards = sign * torch.stack(objectives, 1)
        low, high = rewards.min().item(), rewards.max().item()
        span = low, high if high > low else low + 1
        return _Contest("checkpoints", rewards, paths, self.horizon or len(rewards), span, sign)

    def _report(self, contest: _Contest, results: dict[PolicyName, online.Simulation]) -> None:
        def a_round(total: Tensor) -> str:
            return f"{contest.sign * total.mean() / contest.horizon:>14.5g}"

        sizes = {"action": len(contest.actions), "round": contest.horizon, "run": self.runs}
        print(f"{contest.name}: {', '.join(how_many(n, noun) for noun, n in sizes.items())}")
        width = max(map(len, [*results, *contest.actions]))
        earned = "reward/round" if contest.sign > 0 else "cost/round"
        print(
            f"{'':<{width}}  {earned:>14}  {'mean regret':>12}  {'std. error':>10}  {'bound':>10}"
        )
        for name, result in results.items():
            error = result.regret.std(correction=0) / math.sqrt(max(self.runs - 1, 1))
            bound = f"{result.bound.mean():.5g}" if result.bound.isfinite().all() else "none"
            regret = f"{result.regret.mean():>12.5g}  {error:>10.2g}"
            print(f"{name:<{width}}  {a_round(result.reward)}  {regret}  {bound:>10}")
        if isinstance(contest.rewards, Tensor):
            for action, total in zip(contest.actions, result.action_rewards.T, strict=True):
                print(f"{action:<{width}}  {a_round(total)}")


@dataclass(frozen=True)
class _Entrant:
    """A checkpoint's model, and the data as that model reads it."""

    model: DecisionModel
    table: Table
    source: Source

    @classmethod
    def load(cls, path: str, config: Namespace, source: Source) -> Self:
        stored, usual = Checkpoint(path), vars(Source())
        settings = stored_settings(stored, source.path, source.task)
        stated = {name: value for name, value in vars(source).items() if value != usual[name]}
        own = Source(**{**settings, **stated, "seed": settings.get("seed", source.seed)})
        model, table = opened(stored, config, own, with_costs=True)
        if table.is_log:
            raise ValueError(
                f"{table.source} is a log, and a replay needs every cost; compare checkpoints on a "
                "log with `cilo test`"
            )
        return cls(model, table, own)

    def new_rows(self) -> set[int]:
        """The instances that count, since a model would shine on those that it was trained on."""
        if self.source.path is None or self.model.seen is None:
            return set(range(len(self.table.known)))
        is_new = self.model.seen.instances_in(self.table, "test", "new")
        return set(is_new.nonzero().flatten().tolist())

    @torch.no_grad()
    def replay(self, rows: list[int]) -> tuple[Tensor, Tensor]:
        """The true costs of these instances, and the true objectives of the model's decisions."""
        table = self.table.known[rows]
        table, problem, _ = self.model.bind(table, drop_infeasible=self.source.drop_infeasible)
        decisions = problem.decide(self.model.predictor(table.features))
        return table.costs, problem.realised(decisions, table.costs)


def _log_simulation(folder: Path, result: online.Simulation) -> None:
    """Log the mean regret and its bound, with a chart that shows the two together."""
    logger = run_logger(folder)
    curves = {"online/regret": result.regret_curve, "online/bound": result.bound_curve}
    logger.experiment.add_custom_scalars_multilinechart([*curves], "online", "regret and bound")
    for point, rounds in enumerate(result.rounds.tolist()):
        means = {tag: curve[point].mean().item() for tag, curve in curves.items()}
        logger.log_metrics({tag: mean for tag, mean in means.items() if mean < math.inf}, rounds)
    logger.finalize("success")
