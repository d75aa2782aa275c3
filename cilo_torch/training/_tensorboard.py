"""What goes to TensorBoard besides a module's own logs."""

import math
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger

from cilo_torch.online import Simulation
from cilo_torch.training._result import SearchResult


def run_logger(folder: Path) -> TensorBoardLogger:
    """A logger whose run is named by `folder` alone, with no version_0."""
    return TensorBoardLogger(folder.parent, name="", version=folder.name, default_hp_metric=False)


def log_settings(logger: TensorBoardLogger, settings: dict[str, Any], regret: float) -> None:
    logger.log_hyperparams(settings, {"best/val_regret": regret})
    logger.finalize("success")


def log_winners(loggers: list[Logger], result: SearchResult) -> None:
    """Give the user's own loggers each method's final scores, as in "cilo/val_regret"."""
    for logger in loggers:
        for method, winner in result.winners.items():
            scores = {f"{method}/{name}": value for name, value in winner.scores.items()}
            logger.log_metrics(scores, step=0)
        logger.finalize("success")


def log_line_search(folder: Path, result: SearchResult) -> None:
    """Log the table, and a figure of regret against β beside the methods that have no β."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for index, (method, winner) in enumerate(result.winners.items()):
        colour = f"C{index}"
        regret = 100 * winner.scores["val_regret"]
        axes.axhline(regret, color=colour, linestyle=":", label=f"{method}, final validation")
        if "beta" not in winner.settings:
            continue
        tried = [candidate for candidate in result.candidates if candidate.method == method]
        tried.sort(key=lambda candidate: candidate.settings["beta"])
        betas = [candidate.settings["beta"] for candidate in tried]
        for split, label, style in (("val", "validation", "o-"), ("train", "training", ".--")):
            regrets = [100 * candidate.scores[f"{split}_regret"] for candidate in tried]
            axes.plot(betas, regrets, style, color=colour, label=f"{method}, {label}")
    axes.set(xlabel="β", ylabel="normalised regret (%)", title="The line search over β")
    figure.legend(loc="outside right upper")

    logger = run_logger(folder)
    logger.experiment.add_figure("regret_against_beta", figure, close=False)
    logger.experiment.add_text("comparison", f"```\n{result}\n```")
    logger.finalize("success")


def log_simulation(folder: Path, result: Simulation) -> None:
    """Log the mean regret and its bound, with a chart that shows the two together."""
    logger = run_logger(folder)
    curves = {"online/regret": result.regret_curve, "online/bound": result.bound_curve}
    logger.experiment.add_custom_scalars_multilinechart([*curves], "online", "regret and bound")
    for point, rounds in enumerate(result.rounds.tolist()):
        means = {tag: curve[point].mean().item() for tag, curve in curves.items()}
        logger.log_metrics({tag: mean for tag, mean in means.items() if mean < math.inf}, rounds)
    logger.finalize("success")
