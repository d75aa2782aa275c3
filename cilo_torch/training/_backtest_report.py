"""A backtest as one HTML page, which needs no other file and runs no script."""

import math
import re
from collections.abc import Sequence
from html import escape

import numpy as np

from cilo_torch._names import how_many
from cilo_torch.training import _charts
from cilo_torch.training._backtest_result import BacktestResult, amount, percent
from cilo_torch.training._bootstrap import block_length

_NAMES = {
    "best": "Winner",
    "mse": "Trained for accuracy",
    "spo+": "Trained for decisions (SPO+)",
    "cilo": "Trained for decisions (CILO)",
    "perfect": "Perfect foresight",
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 56rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; overflow-wrap: anywhere }
h1 { font-size: clamp(1.15rem, 3.5vw, 1.5rem); line-height: 1.35 }
h2 { font-size: 1.15rem; margin-top: 2.2rem; border-top: 1px solid #d8dde4; padding-top: 1rem }
h3 { font-size: 1rem; margin-bottom: 0 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums;
  overflow-wrap: normal; font-size: clamp(.8rem, 3vw, 1rem) }
th, td { padding: .35rem .4rem; text-align: right; border-bottom: 1px solid #e6e9ee }
th:first-child, td:first-child { text-align: left; overflow-wrap: break-word }
th { vertical-align: bottom } .winner { font-weight: 600; background: #eef4fc }
.pair { display: grid; gap: 0 2rem;
  grid-template-columns: repeat(auto-fit, minmax(min(20rem, 100%), 1fr)) }
figure { margin: .8rem 0 0 } figcaption { font-size: .9rem; margin-bottom: .7rem }
.plot, .across { margin-left: 3.6rem } .plot { position: relative }
.tall { height: 13rem } .short { height: 3.5rem }
svg { position: absolute; width: 100%; height: 100%; overflow: visible }
.tick { position: absolute; width: 100%; border-top: 1px solid #e6e9ee }
.zero { border-color: #8b95a3 }
.tick b { position: absolute; right: 100%; padding-right: .4rem; top: -.8em; white-space: nowrap;
  font-weight: 400 }
.across, .legend { display: flex; gap: .1rem 1rem } .across { justify-content: space-between }
.legend { flex-wrap: wrap; font-size: .85rem; margin: .4rem 0 }
.tick b, .across { font-size: .75rem; color: #556070 } .across { margin-top: .3rem }
i { display: inline-block; width: 1.1rem; border-top: 3px solid; margin: 0 .35rem .25rem 0 }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; vector-effect: non-scaling-stroke }
rect { fill: currentColor } polyline.best { stroke-width: 2.5 }
.best { color: #1558b0 } .baseline { color: #c2570a } .perfect { color: #1c2430 }
.m0 { color: #8b95a3 } .m1 { color: #1a8a70 } .m2 { color: #a04db5 } .m3 { color: #b39200 }
"""


def report(result: BacktestResult) -> str:
    sections = (_summary, _methods, _over_time, _folds, _examples, _method)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Backtest of {escape(', '.join(result.table.cost_names)[:80])}</title>"
        f"<style>{_STYLE}</style></head><body>\n"
        + "\n".join(section(result) for section in sections)
        + "\n</body></html>"
    )


def _name(result: BacktestResult, name: str) -> str:
    if name != "baseline":
        return _NAMES.get(name, name)
    return "Recent mean" if result.table.baseline is None else "Your own forecast"


def _unit(result: BacktestResult) -> str:
    return f" ({result.unit})" if result.unit else ""


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], marked: int = -1) -> str:
    def line(tag: str, cells: Sequence[str], style: str = "") -> str:
        return f"<tr{style}>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = (line("td", row, ' class="winner"' * (n == marked)) for n, row in enumerate(rows))
    return f'<div class="scroll"><table>{line("th", header)}{"".join(body)}</table></div>'


def _summary(result: BacktestResult) -> str:
    table, gains, period = result.table, result.gains(), str(result.table.period)
    better, worse, same = (int(each.sum()) for each in (gains > 0, gains < 0, gains == 0))
    text = (
        f"The winner did better than the baseline in {how_many(better, period)}, worse in "
        f"{worse:,}, and the same in {same:,}. The test was run in blocks of consecutive "
        f"{period}s. The winner is the model that looked best before each block began, so it was "
        "not chosen with hindsight. "
    )
    if table.baseline is None:
        text += f"The baseline predicts each cost by its recent mean, over the last few {period}s."
    else:
        columns = ", ".join(table.baseline_names)[:200]
        text += (
            f"The baseline is your own forecast ({columns}), which the winner may blend with its "
            "own predictions."
        )
    if not result.unit:
        costs = ", ".join(table.cost_names)[:200]
        text += f" Totals and gains are the costs ({costs}) multiplied by the quantities decided."
    if table.filled or table.dropped:
        text += (
            f" The history has gaps, which were handled by filling in "
            f"{how_many(table.filled, 'value')} and leaving out {how_many(table.dropped, period)}."
        )
    return f"<h1>{escape(result.verdict)}</h1>{_paragraph(text)}"


def _methods(result: BacktestResult) -> str:
    rows, sign = [], -result.problem.sign if result.earns else 1
    for name, objectives in result.objectives.items():
        gain, total = result.gain(name), amount(sign * objectives.sum().item())
        cells = [
            amount(gain.total),
            "" if math.isnan(gain.low) else f"{amount(gain.low)} to {amount(gain.high)}",
        ]
        rows.append(
            [
                _name(result, name),
                total,
                *(["", ""] if name == "baseline" else cells),
                percent(result.regret(name)),
            ]
        )
    total = ("Earned" if result.earns else "Cost") + _unit(result)
    header = ["Decisions from", total, "Gain", "95% interval", "Regret"]
    return (
        "<h2>Every method</h2>"
        + _table(header, rows, [*result.objectives].index("best"))
        + _paragraph(
            "Gain is the improvement over the baseline in the first row. If its 95% interval "
            "includes zero, the gain could be chance. Perfect foresight knows the true costs in "
            "advance, so no forecast can beat it. Regret is how far a forecast falls short of "
            "perfect foresight, as a percentage of the result with perfect foresight."
        )
    )


def _over_time(result: BacktestResult) -> str:
    methods = [name for name in result.predictions if name not in ("baseline", "best")]
    styles = {name: f"m{place % 4} n{place}" for place, name in enumerate(methods)} | {
        "best": "best"
    }
    series = {
        style: (_name(result, name), np.r_[0, result.gains(name).cumsum(0).numpy()])
        for name, style in styles.items()
    }
    title = f"Gain so far against {_name(result, 'baseline').lower()}{_unit(result)}"
    return "<h2>The gain over time</h2>" + _charts.lines(series, result.dates, title)


def _folds(result: BacktestResult) -> str:
    rows, choices = [], ""
    for fold, block in zip(result.folds, result.blocks, strict=True):
        regrets = [percent(result.regret(name, block)) for name in ("baseline", "best")]
        rows.append([fold.first, amount(result.gains()[block].sum().item()), *regrets])
        choices += f"<li>{escape(f'From {fold.first}: {fold.choice}.')}</li>"
    choices += f"<li><b>From now on: {escape(result.final.winners['best'].name)}.</b></li>"
    header = ["Block from", f"Gain{_unit(result)}", "Baseline's regret", "Winner's regret"]
    return f"<h2>Each block</h2>{_table(header, rows)}<p>The winners were:</p><ul>{choices}</ul>"


def _examples(result: BacktestResult) -> str:
    gains, period = result.gains(), result.table.period
    # Many periods may have the median gain, often of zero. Of those, one of usual size is shown.
    at_median, stakes = gains == gains.median(), result.objectives["perfect"].abs()
    typical = (stakes - stakes.median()).abs().where(at_median, math.inf).argmin()
    chosen = {f"A typical {period}": int(typical), f"The worst {period}": int(gains.argmin())}
    return (
        "<h2>The decisions</h2>"
        + _paragraph(
            f"These charts show the costs and decisions of two {period}s: a typical one, in which "
            "the winner had its median gain over the baseline, and the one with its lowest gain."
        )
        + f'<div class="pair">{"".join(_example(result, *pair) for pair in chosen.items())}</div>'
    )


def _without_first_word(names: list[str]) -> list[str]:
    """An amount that was bought from Acme should not be labelled "Price Acme"."""
    parts = [re.split(r"[ _]", name, maxsplit=1) for name in names]
    is_shared = all(len(each) == 2 and each[0] == parts[0][0] for each in parts)
    return [each[1] for each in parts] if is_shared else names


def _example(result: BacktestResult, title: str, row: int) -> str:
    problem, true, table = result.problem[row : row + 1], result.costs[row], result.table
    items, quantity = table.item_names, table.cost_names[0][:80]
    if len(table.cost_names) > 1:
        items, quantity = _without_first_word(items), "rewards" if problem.sign < 0 else "costs"
    costs = {"perfect": true} | {
        name: result.predictions[name][row] for name in ("baseline", "best")
    }
    decisions = {}
    for name, predicted in costs.items():
        decision = problem.unlift(problem.minimize(problem.lift(predicted[None].double())), true)[0]
        decisions[name] = f"Decisions: {_name(result, name).lower()}", decision.numpy()
    curves = {
        name: ("True" if name == "perfect" else _name(result, name), values.double().numpy())
        for name, values in costs.items()
    }
    gain = f"{amount(result.gains()[row].item())} {result.unit}".rstrip()
    return (
        f"<section><h3>{escape(f'{title}: {result.dates[row]}, with a gain of {gain}')}</h3>"
        + _charts.lines(curves, items, f"True and predicted {quantity}")
        + _charts.bars(decisions, items)
        + "</section>"
    )


def _method(result: BacktestResult) -> str:
    period, length = result.table.period, block_length(len(result.dates), result.cycle)
    return "<h2>How this was measured</h2>" + _paragraph(
        f"Before each block, every model was trained afresh on earlier {period}s, and the winner "
        f"was chosen on the latest of them. Each {period} was then decided from what was known "
        "beforehand, and that decision was scored at the true costs. The 95% intervals come from "
        "resampling "
        f"runs of {length} consecutive {period}s, since neighbouring {period}s tend to be alike. "
        "The intervals allow for luck within this test, but not for a change in conditions after "
        "it. A model that is trained for decisions may exaggerate or flatten costs on purpose, so "
        "the charts show what it decides on, and not a forecast of the costs."
    )
