"""Drawing how the speed ratios change with size."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

# For each line, the ratio to the peer at each size.
Ratios = dict[str, dict[int, float]]


def draw_ratios(ratios: Ratios, size: str, peer: str, path: Path) -> None:
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, line in ratios.items():
        axes.loglog(list(line), list(line.values()), "o-", label=name)
    axes.axhline(1, color="0.5", linewidth=0.8)
    axes.set(xlabel=size, ylabel=f"times faster than {peer}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter("")
    axes.legend()
    figure.savefig(path, dpi=130)
