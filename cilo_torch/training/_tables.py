"""The first meeting of a table and a problem, in which training settles the schema."""

import logging
from collections.abc import Mapping
from typing import Any

from cilo_torch import data
from cilo_torch.data import Schema, Table
from cilo_torch.inference import Seen
from cilo_torch.oracles import Oracle


def meet(
    oracle: Oracle, splits: Mapping[str, Any], drop_infeasible: bool
) -> tuple[Oracle, Schema | None, Seen | None, dict[str, Any]]:
    """Match the oracle to the splits that are tables, and turn those into bound instances."""
    tables = {name: each.known for name, each in splits.items() if isinstance(each, Table)}
    if not tables:
        return oracle, None, None, dict(splits)
    oracle, schema = matched(next(iter(tables.values())), oracle)
    ready = dict(splits)
    for name, table in tables.items():
        table = table if schema is None else table.conformed_to(schema)
        ready[name] = as_split(data.bind(table, oracle, drop_infeasible=drop_infeasible))
    return oracle, schema, Seen.of(tables), ready


def matched(table: Table, oracle: Oracle) -> tuple[Oracle, Schema | None]:
    if table.schema is None:
        return oracle, None
    found = data.match(table.schema, oracle)
    if found.words and found.oracle is not oracle:
        logging.getLogger("cilo_torch").warning(
            "%s. The oracle that you passed takes them in another order, so decide with the "
            "result's own `model` or `oracle`",
            found.words,
        )
    if table.period:
        return found.oracle, found.schema
    features = table.features if table.present is None else table.features[table.given["available"]]
    means = features.flatten(0, -2).double().nanmean(0).nan_to_num().to(features.dtype)
    return found.oracle, found.schema.with_settled(means=means.tolist())


def as_split(bound: data.Bound) -> Any:
    return (
        (bound.table.features, bound.table.costs, bound.problem) if bound.log is None else bound.log
    )
