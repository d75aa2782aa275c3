"""Where a chart's marks go, in percent of its width and height. `charts.html` draws them."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

Values = NDArray[np.floating]


class Chart:
    """Several series on one scale. `series` maps each one's CSS class to its name and values."""

    def __init__(
        self, series: Mapping[str, tuple[str, Values]], labels: Sequence[str], *, bars: bool = False
    ) -> None:
        self.series, self.labels = series, labels
        values = np.concatenate([*(values for _, values in series.values()), np.zeros(int(bars))])
        low, high = values.min(), values.max()
        self.ticks = MaxNLocator(2 if bars else 4).tick_values(low, high if high > low else low + 1)

    @property
    def shown_labels(self) -> Sequence[str]:
        """All of the labels if they fit on a phone, and else the first, middle and last."""
        labels = self.labels
        if len(labels) <= 6 and sum(map(len, labels)) <= 40:
            return labels
        return [*dict.fromkeys(labels[at] for at in (0, len(labels) // 2, -1))]

    def top(self, value: float) -> float:
        return round(100 * (self.ticks[-1] - value) / (self.ticks[-1] - self.ticks[0]), 2)

    def points(self, values: Values) -> str:
        values = np.repeat(values, 2) if len(values) == 1 else values  # It is drawn right across.
        across = np.linspace(0, 100, len(values))
        return " ".join(f"{x:.2f},{self.top(y):.2f}" for x, y in zip(across, values, strict=True))
