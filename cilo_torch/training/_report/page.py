"""The figures that fill `page.html`, which needs no other file and runs no script."""

import math
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader

from cilo_torch._names import amount, how_many, percent
from cilo_torch.oracles import Plan, TwoStage, variable_names
from cilo_torch.training._bootstrap import block_length
from cilo_torch.training._report.charts import Chart

if TYPE_CHECKING:
    from cilo_torch.training._backtest_result import BacktestResult

_NAMES = {
    "best": "Winner",
    "mse": "Trained for accuracy",
    "spo+": "Trained for decisions (SPO+)",
    "realised": "Trained for decisions (realised cost)",
    "cilo": "Trained for decisions (CILO)",
    "perfect": "Perfect foresight",
}
_SHOWN, _MOST_STATES, _MOST_LISTED = ("baseline", "best"), 2, 30


def report(result: "BacktestResult") -> str:
    pages = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= {"amount": amount, "percent": percent}
    baseline = result.baseline_name.removeprefix("the ").capitalize()
    names = {name: name for name in result.objectives} | _NAMES | {"baseline": baseline}
    if result.carried:
        names["perfect"] = f"Knowing one {result.table.period} ahead"
    names["safety stock"] = f"{baseline}, with a safety stock"
    # A choice starts with its method, as in "spo+, mixed with 30% of the baseline".
    pages.filters["in_words"] = partial(re.sub, "^[^,]+", _in_words)
    gains, sign = result.gains(), -result.problem.sign if result.earns else 1
    # Many periods may have the median gain, often of zero. Of those, one of usual size is shown.
    at_median, stakes = gains == gains.median(), result.objectives["perfect"].abs()
    typical = (stakes - stakes.median()).abs().where(at_median, math.inf).argmin()
    headline, *rest = re.split(r"(?<=\.) (?=Th)", result.verdict)
    return pages.get_template("page.html").render(
        headline=headline,
        rest=" ".join(rest),
        result=result,
        names=names,
        better=int((gains > 0).sum()),
        worse=int((gains < 0).sum()),
        same=int((gains == 0).sum()),
        totals={name: sign * each.sum().item() for name, each in result.objectives.items()},
        over_time=_over_time(result, names),
        states=_states(result, names),
        typical=_example(result, names, int(typical)),
        worst=_example(result, names, int(gains.argmin())),
        run_length=block_length(len(result.dates), result.cycle),
        how_many=how_many,
        isnan=math.isnan,
    )


def _in_words(method: re.Match[str]) -> str:
    name = _NAMES.get(method[0])
    return f"the model {name[0].lower()}{name[1:]}" if name else method[0]


def _over_time(result: "BacktestResult", names: dict[str, str]) -> Chart:
    methods = [name for name in result.predictions if name not in ("baseline", "best")]
    methods.sort(key=lambda name: name == "safety stock")  # So that each method keeps its colour.
    styles = {name: f"m{place % 4} n{place}" for place, name in enumerate(methods)}
    series = {
        style: (names[name], np.r_[0, result.gains(name).cumsum(0).numpy()])
        for name, style in (styles | {"best": "best"}).items()
    }
    return Chart(series, result.dates)


def _states(result: "BacktestResult", names: dict[str, str]) -> dict[str, Chart]:
    """The entries of the state that varied most under the winner."""
    entries, items = {}, result.table.item_names
    for name in result.state_names:
        shown = {key: result.states[key][name].reshape(len(result.dates), -1) for key in _SHOWN}
        count = shown["best"].shape[1]
        for place in range(count):
            label = name + f" of {items[place] if count == len(items) else place}" * (count > 1)
            entries[label] = {
                key: (names[key], each[:, place].numpy()) for key, each in shown.items()
            }
    labels = sorted(entries, key=lambda label: -entries[label]["best"][1].std())
    return {label: Chart(entries[label], result.dates) for label in labels[:_MOST_STATES]}


def _example(result: "BacktestResult", names: dict[str, str], row: int) -> dict[str, Any]:
    oracle, table = result.problem.oracle, result.table
    items, quantity = table.item_names, table.cost_names[0][:80]
    if len(table.cost_names) > 1:
        items, quantity = _without_first_word(items), "rewards" if oracle.maximize else "costs"
        quantity = "quantities" if isinstance(oracle, Plan) else quantity
    costs = {"perfect": ("True", result.costs[row].double().numpy())}
    for name in ("baseline", "best"):
        costs[name] = names[name], oracle.point(result.predictions[name][row]).double().numpy()
    decisions = {
        name: (f"Decisions: {names[name].lower()}", result.decisions[name][row].numpy())
        for name in costs
    }
    decided = (
        [name for name, _ in variable_names(oracle)] if isinstance(oracle, TwoStage) else items
    )
    # A line suits the times of a day, but would join products that have no order.
    has_names = len(table.cost_names) > 1 or bool(table.schema and table.schema.item)
    return {
        "is_listed": has_names and max(len(items), len(decided)) <= _MOST_LISTED,
        "date": result.dates[row],
        "gain": result.gains()[row].item(),
        "quantity": quantity,
        "costs": Chart(costs, items),
        "decisions": Chart(decisions, decided, bars=True),
    }


def _without_first_word(names: list[str]) -> list[str]:
    """An amount that was bought from Acme should not be labelled "Price Acme"."""
    parts = [re.split(r"[ _]", name, maxsplit=1) for name in names]
    is_shared = all(len(each) == 2 and each[0] == parts[0][0] for each in parts)
    return [each[1] for each in parts] if is_shared else names
