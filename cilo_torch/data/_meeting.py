"""Where a table meets a problem: matching their names, and binding each instance's data."""

import logging
import math
import re
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cilo_torch._matching import Names, pair
from cilo_torch._names import how_many, some
from cilo_torch.data._schema import Schema
from cilo_torch.data._table import Table
from cilo_torch.logs import Logged
from cilo_torch.oracles import InfeasibleError, Oracle, Plan, Problem, cost_names, match_costs

_DROP = "Set `drop_infeasible` to leave such instances out"

_warn = logging.getLogger("cilo_torch").warning


class Match(NamedTuple):
    """What `match` returns, as its example shows.

    Attributes:
        oracle: The oracle, with its costs in the order of the table's items.
        schema: The table's schema, in which the match is now settled.
        words: A sentence that says how the items were matched, or "" if the oracle has no names.
    """

    oracle: Oracle
    schema: Schema
    words: str


class Bound(NamedTuple):
    """What `bind` returns, as its example shows.

    Attributes:
        table: The instances that allow a decision, with any missing features imputed.
        problem: Their problems, which can be passed wherever `given` is taken.
        log: The checked log, if the table is one.
    """

    table: Table
    problem: Problem
    log: Logged | None


def match(schema: Schema | None, oracle: Oracle) -> Match:
    r"""Match a table's items to an oracle's costs by name. Training does this for you.

    Args:
        schema: The `schema` of a table.
        oracle: The oracle, which is left unchanged.

    Raises:
        ValueError: If the names do not settle every pair, or if the oracle takes its costs in a
            fixed order and the table's items have none.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from cilo_torch import data, oracles
        >>> with TemporaryDirectory() as folder:
        ...     _ = Path(folder, "t.csv").write_text("x,price_tart,price_pie\n1,2,3\n")
        ...     _ = Path(folder, "p.lp").write_text("Maximize pie + tart st pie + tart <= 5 End")
        ...     table = data.read_table(Path(folder, "t.csv"), "x", "price_*")
        ...     data.match(table.schema, oracles.from_file(Path(folder, "p.lp"))).words
        'Costs go to variables: price_tart -> tart, price_pie -> pie'
    """
    if schema is None or schema.settled is None:
        raise ValueError("only a table from read_table has names to match")
    if isinstance(oracle, Plan) != bool(schema.uncertain) and (schema.costs or schema.is_log):
        wanted, other = (
            ("uncertain", "costs") if isinstance(oracle, Plan) else ("costs", "uncertain")
        )
        raise ValueError(
            f"the unknowns of this {type(oracle).__name__} are "
            f"{'quantities' if isinstance(oracle, Plan) else 'costs'}, so name their columns in "
            f"`{wanted}` and not in `{other}`"
        )
    settled = schema.settled
    is_numbered = bool(schema.group_by) and not schema.item  # Those numbers only count the rows.
    oracle, words = match_costs(
        oracle,
        len(settled.items) if is_numbered else settled.items,
        settled.variables,
        is_ordered=settled.is_ordered,
        pairs=schema.stated_pairs,
        given=settled.given,
    )
    return Match(oracle, schema.with_settled(variables=cost_names(oracle)), words)


def bind(table: Table, oracle: Oracle, *, drop_infeasible: bool = False) -> Bound:
    r"""Give each instance of a table its problem. An error names the instance's place in the file.

    Args:
        table: The instances.
        oracle: An oracle whose costs are in the order of the table's items, as from `match`.
        drop_infeasible: Whether to leave out the instances that allow no decision, or whose logged
            decision is not allowed, with a warning that counts them. Otherwise one is an error.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from cilo_torch import data, oracles
        >>> with TemporaryDirectory() as folder:
        ...     _ = Path(folder, "t.csv").write_text("x,a,b,k\n1,2,3,2\n1,2,3,1\n")
        ...     table = data.read_table(Path(folder, "t.csv"), "x", ["a", "b"], given="k")
        >>> oracle = oracles.TopK(2, maximize=True)
        >>> oracle(table.costs, data.bind(table, oracle).problem)
        tensor([[1., 1.],
                [0., 1.]])
    """
    table = _imputed(replace(table, given=_given_for(table, oracle)))
    if table.is_short is not None and table.is_short.any():
        table = _without_impossible_short_periods(table, oracle)
    problem = _problem(table, oracle, drop_infeasible)
    if problem.kept is not None and (dropped := len(table) - len(problem.kept)):
        if dropped == len(table):
            _problem(table, oracle, drop_infeasible=False)
        _warn(
            "Dropped %s in %s as infeasible, since the constraints allow no decision",
            *(how_many(dropped, "instance"), table.source),
        )
        table, problem = table[problem.kept], problem[:]
        problem.kept = None
    return Bound(
        table, problem, _checked_log(table, problem, drop_infeasible) if table.is_log else None
    )


def _imputed(table: Table) -> Table:
    schema = table.schema
    if not (schema and schema.impute and (gaps := table.features.isnan()).any()):
        return table
    if schema.settled is None or schema.settled.means is None:
        raise ValueError("`impute` needs a model that was trained on a table, which has its means")
    _warn("Imputed features in %s", how_many(int(gaps.flatten(1).any(1).sum()), "instance"))
    means = table.features.new_tensor(schema.settled.means)
    return replace(table, features=torch.where(gaps, means, table.features))


def _given_for(table: Table, oracle: Oracle) -> dict[str, Any]:
    """Every instance's values, under the names and in the shapes that the oracle takes."""
    given, accepts = dict(table.given), oracle.accepts
    for pattern in table.schema.given_columns if table.schema else ():
        fits = re.compile(re.escape(pattern).replace(r"\*", ".*")).fullmatch
        ours, theirs = ([*filter(fits, names)] for names in (given, accepts))
        if "*" in pattern and set(theirs) - set(ours):
            names = _paired(table, pattern, ours, theirs)
            given = {names.get(name, name): values for name, values in given.items()}
    for name, wanted in accepts.items():
        if wanted.shape and name != "available" and isinstance(values := given.get(name), Tensor):
            if (count := values[0].numel()) != (size := math.prod(wanted.shape)):
                raise ValueError(
                    f"the oracle's {name!r} takes {how_many(size, 'value')} for each instance, but "
                    f"{table.source} gives {count}; it needs a column for each value"
                    + f", or a row for each, with {name} in `given_per_item`"
                    * (table.features.ndim == 3)
                )
            # A table holds a matrix as its entries, row by row.
            given[name] = values.reshape(-1, *wanted.shape) if values.ndim == 2 else values
    return given


def _paired(table: Table, pattern: str, ours: list[str], theirs: list[str]) -> dict[str, str]:
    assert table.schema is not None
    if len(ours) != len(theirs):
        raise ValueError(
            f"{pattern} in `given` also names {some([n for n in theirs if n not in ours])}, for "
            f"which {table.source} has no values. To keep the problem's own values for these, list "
            "only the names that the table does set in the oracle's own `given`"
        )
    in_order = table.schema.is_migrated
    sides = Names("the names in `given`", ours, in_order), Names("the problem's", theirs, in_order)
    return {
        old: theirs[at]
        for old, at in zip(ours, pair(*sides, table.schema.stated_pairs), strict=True)
    }


def _without_impossible_short_periods(table: Table, oracle: Oracle) -> Table:
    """Leave out a period with a time that never came, if the problem cannot do without it."""
    assert table.is_short is not None
    is_kept, flags = ~table.is_short, oracle.accepts.get("available")
    if flags is not None and flags.shape in (None, (oracle.dim,)):
        (short,) = torch.where(table.is_short)
        is_kept[short[_problem(table[short], oracle, drop_infeasible=True).kept]] = True
    elif table.given["available"][is_kept].all():
        table = replace(table, given={n: v for n, v in table.given.items() if n != "available"})
    if not is_kept.all():
        message = (
            f"{some(table[~is_kept].places, 3)} in {table.source}, since a time in it never came, "
            "as when the clock skips an hour, and the problem allows no decision without that "
            "item. To treat the time like any other, give it a row in the table"
        )
        if not is_kept.any():
            raise ValueError(f"cannot decide {message}")
        _warn("Left out %s", message)
    return table[is_kept]


def _problem(table: Table, oracle: Oracle, drop_infeasible: bool) -> Problem:
    try:
        return oracle.bind(table.given, torch.empty(len(table), 0), drop_infeasible=drop_infeasible)
    except InfeasibleError as error:
        count, place = len(error.rows), _place(table, error.rows[0])
        others, advice = (
            f" (and {count - 1} more)" * (count > 1),
            f". {_DROP}" * (count < len(table)),
        )
        raise ValueError(
            f"{table.source}, {place}{others}: the instance is infeasible: {error.cause}{advice}"
        ) from error
    except ValueError as error:
        message = re.sub(
            r"\brow (\d+)", lambda row: _place(table, int(row[1])), str(error), count=1
        )
        raise ValueError(f"{table.source}: {message}") from error


def _checked_log(table: Table, problem: Problem, drop_infeasible: bool) -> Logged:
    log = replace(table, given={}).log.with_given(problem)
    if drop_infeasible and len(kept := log.feasible(problem.oracle)):
        if dropped := len(log) - len(kept):
            _warn(
                "Dropped %s from %s", how_many(dropped, "infeasible logged decision"), table.source
            )
        return kept
    if log.decisions is not None:
        try:
            log.decisions = problem.lift_decisions(log.decisions)
        except InfeasibleError as error:
            raise ValueError(
                f"{table.source}, {_place(table, error.rows[0])}: the logged decision is "
                f"infeasible: {error.cause}. {_DROP}"
            ) from error
    return log


def _place(table: Table, row: int) -> str:
    if table.features.ndim < 3 or table.period:
        return table.places[row] if table.places else f"row {row}"
    key = ", ".join(map("=".join, zip(table.key_names, table.keys[row], strict=True)))
    return f"the group {key}" + (f", which starts on {table.places[row]}" if table.places else "")
