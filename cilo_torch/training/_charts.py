"""Charts as HTML. Only the marks are SVG, so that labels keep their size on a narrow screen."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

Values = NDArray[np.floating]


def lines(series: Mapping[str, tuple[str, Values]], labels: Sequence[str], title: str) -> str:
    """`series` maps each line's CSS class to its name and values."""
    ticks = _ticks([values for _, values in series.values()], 4)
    marks = ""
    for style, (_, values) in series.items():
        # A single value is drawn right across.
        heights = _heights(np.repeat(values, 2) if len(values) == 1 else values, ticks)
        across = np.linspace(0, 100, len(heights))
        points = " ".join(f"{x:.2f},{y:.2f}" for x, y in zip(across, heights, strict=True))
        marks += f'<polyline class="{style}" points="{points}"/>'
    keys = (
        f'<span><i class="{style}"></i>{escape(name)}</span>' for style, (name, _) in series.items()
    )
    return f'{_frame(marks, ticks, labels, title, "tall")}<p class="legend">{"".join(keys)}</p>'


def bars(series: Mapping[str, tuple[str, Values]], labels: Sequence[str]) -> str:
    """A small chart for each of the `series`, all on one scale."""
    ticks = _ticks([np.zeros(1), *(values for _, values in series.values())], 2)
    (zero,), charts = _heights(np.zeros(1), ticks), ""
    for style, (name, values) in series.items():
        width = 100 / len(values)
        marks = "".join(
            f'<rect class="{style}" x="{(place + 0.1) * width:.2f}" width="{0.8 * width:.3f}" '
            f'y="{min(top, zero):.2f}" height="{abs(top - zero):.2f}">'
            f"<title>{escape(labels[place])}: {values[place]:.4g}</title></rect>"
            for place, top in enumerate(_heights(values, ticks))
            if values[place]
        )
        charts += _frame(marks, ticks, labels, name, "short")
    return charts


def _ticks(series: Sequence[Values], count: int) -> Values:
    low, high = min(each.min() for each in series), max(each.max() for each in series)
    return np.array(MaxNLocator(count).tick_values(low, high if high > low else low + 1))


def _heights(values: Values, ticks: Values) -> Values:
    return 100 * (ticks[-1] - values) / (ticks[-1] - ticks[0])


def _frame(marks: str, ticks: Values, labels: Sequence[str], title: str, size: str) -> str:
    grid = "".join(
        f'<div class="tick{" zero" * (not tick)}" style="top:{top:.2f}%">'
        f"<b>{tick + 0.0:,.10g}</b></div>"
        for tick, top in zip(ticks.tolist(), _heights(ticks, ticks), strict=True)
    )
    is_short = len(labels) <= 6 and sum(map(len, labels)) <= 40  # It fits on a phone.
    shown = labels if is_short else dict.fromkeys(labels[at] for at in (0, len(labels) // 2, -1))
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><div class="plot {size}">{grid}'
        f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" '
        f'aria-label="{escape(title)}">{marks}</svg></div>'
        f'<div class="across">{"".join(f"<span>{escape(label)}</span>" for label in shown)}</div>'
        "</figure>"
    )
