"""What goes to TensorBoard besides a module's own logs."""

from pathlib import Path

from lightning.pytorch.loggers import Logger

from cilo_torch._lightning import run_logger
from cilo_torch.training._result import SearchResult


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
        tried = [
            candidate
            for candidate in result.candidates
            if candidate.method == method and isinstance(candidate.settings.get("beta"), float)
        ]
        if not tried:
            continue
        tried.sort(key=lambda candidate: candidate.settings["beta"])
        betas = [candidate.settings["beta"] for candidate in tried]
        for split, label, style in (("val", "validation", "o-"), ("train", "training", ".--")):
            regrets = [100 * candidate.scores[f"{split}_regret"] for candidate in tried]
            axes.plot(betas, regrets, style, color=colour, label=f"{method}, {label}")
    axes.set(xlabel="β (target cost)", ylabel="normalised regret (%)", title="Regret against β")
    figure.legend(loc="outside right upper")

    logger = run_logger(folder)
    logger.experiment.add_figure("regret_against_beta", figure, close=False)
    logger.experiment.add_text("comparison", f"```\n{result}\n```")
    logger.finalize("success")
