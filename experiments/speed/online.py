"""EXP3 against river's, in rounds a second on one thread."""

import argparse
from typing import Any

import torch
from river import bandit

from cilo_torch import online
from experiments.speed.timing import race

ACTIONS, ROUNDS = 10, 2000


def with_river(table: list[list[float]]) -> None:
    policy: Any = bandit.Exp3(gamma=0.05, seed=0)
    actions = list(range(ACTIONS))
    for rewards in table:
        action = policy.pull(actions)
        policy.update(action, rewards[action])


def step_by_step(table: torch.Tensor, runs: int) -> None:
    policy = online.EXP3(ACTIONS, ROUNDS, batch_shape=runs, seed=0)
    for rewards in table:
        action, probability = policy.sample()
        policy.update(action, rewards[action], probability)


def one_run(table: list[list[float]]) -> None:
    policy = online.EXP3(ACTIONS, ROUNDS, seed=0)
    for rewards in table:
        action, probability = policy.sample()
        policy.update(action, rewards[action], probability)


def one_hedge_run(table: list[list[float]]) -> None:
    policy = online.Hedge(ACTIONS, ROUNDS, seed=0)
    for rewards in table:
        policy.sample()
        policy.update(rewards)


def simulated(table: torch.Tensor, runs: int) -> None:
    online.simulate(online.EXP3(ACTIONS, ROUNDS, batch_shape=runs, seed=0), table)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    table = (torch.rand(ROUNDS, ACTIONS) < torch.linspace(0.7, 0.3, ACTIONS)).float()
    lists = table.tolist()
    runners = {
        "river": (1, lambda: with_river(lists)),
        "simulate, 1,000 runs": (1000, lambda: simulated(table, 1000)),
        "simulate, 1 run": (1, lambda: simulated(table, 1)),
        "step by step, 4,096 runs": (4096, lambda: step_by_step(table, 4096)),
        "step by step, 1 run": (1, lambda: one_run(lists)),
        "step by step, 1 run, with rewards in a tensor": (1, lambda: step_by_step(table, 1)),
        "step by step, 1 run of Hedge": (1, lambda: one_hedge_run(lists)),
    }
    seconds = race({name: run for name, (_, run) in runners.items()})
    speeds = {name: runs * ROUNDS / seconds[name] for name, (runs, _) in runners.items()}
    print("| | Rounds a second | Against river |\n| --- | ---: | ---: |")
    for name, speed in speeds.items():
        print(f"| {name} | {speed:,.0f} | {speed / speeds['river']:.3g}× |")


if __name__ == "__main__":
    main()
