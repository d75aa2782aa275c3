"""Reading a table with the columns, order and categories that a model was trained on."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from cilo_torch._names import fold
from cilo_torch.data import Table, read_table
from cilo_torch.oracles import match_names

if TYPE_CHECKING:
    from cilo_torch._commands.source import Source

_log = logging.getLogger("cilo_torch")
_LOG_SETTINGS = ("decisions", "paid", "probabilities", "unseen")


def read_for_model(source: "Source", trained_on: dict[str, Any], with_costs: bool) -> Table:
    assert source.path is not None
    if not (source.features or source.time) or (
        with_costs and not (source.costs or source.decisions or source.paid)
    ):
        needed = "--data.features and --data.costs" if with_costs else "--data.features"
        needed = "--data.costs" if source.time else needed
        raise ValueError(f"name the columns of {source.path} with {needed}")
    stored = trained_on.get("settings", {})
    for name in ("period", "delay") if stored.get("time") else ():
        if not source.time or getattr(source, name) != stored[name]:
            raise ValueError(
                f"the model needs a time series with {name} {stored[name]}, as in training; check "
                f"--data.time and --data.{name}"
            )
    features = _pinned(source.features, stored.get("features")) or []
    categories = source.categories
    if stored.get("features"):  # By position, since the columns may be given under new names.
        names, known = stored["features"], trained_on.get("categories", {})
        given = [features] if isinstance(features, str) else features
        pairs = zip(given, names, strict=False)
        categories = {new: known[old] for new, old in pairs if old in known}  # type: ignore[assignment]
    costs = _pinned(source.costs, stored.get("costs")) if with_costs else None
    # A few new rows may not show that a column needs the precision that it was trained in.
    is_wide = trained_on.get("feature_means", torch.zeros(())).dtype == torch.float64
    log: dict[str, Any] = {}
    # A model trained on a log can also be scored on a table that has every cost.
    if with_costs and not (costs and not source.unseen and stored.get("paid")):
        log = {name: getattr(source, name) for name in _LOG_SETTINGS}
        if isinstance(stored.get("decisions"), list):
            log["decisions"] = _pinned(source.decisions, stored["decisions"])
    has_items = source.group_by or source.time or log.get("decisions")
    table = read_table(
        source.path,
        features,
        costs,
        source.group_by,
        item=source.item,
        items=trained_on.get("item_names") if has_items else None,
        pad=source.pad,
        given=_pinned_given(source.given, stored.get("given")),
        given_per_item=source.given_per_item,
        given_labels=source.given_labels,
        keys=None if with_costs and trained_on else source.keys,  # Only `predict` writes keys.
        categories=categories,
        keep_missing=source.impute,
        drop_incomplete=source.drop_incomplete,
        missing=source.missing,
        decimal=source.decimal,
        thousands=source.thousands,
        encoding=source.encoding,
        dtype=torch.float64 if is_wide else None,
        time=source.time,
        period=source.period,
        baseline=source.baseline,
        delay=source.delay,
        fill_gaps=source.fill_gaps,
        repeats=source.repeats,
        time_zone=source.time_zone,
        time_format=source.time_format,
        **log,
    )
    known = trained_on.get("item_names")
    # A model trained on totals stored no cost columns, so match these to its items by name.
    if stored.get("paid") and not stored["costs"] and len(table.cost_names) == len(known or ()) > 1:
        in_order = [table.cost_names[place] for place in match_names(known or [], table.cost_names)]
        if in_order != table.cost_names:
            return read_for_model(replace(source, costs=in_order), trained_on, with_costs)
        pairs_in_words = ", ".join(map(" -> ".join, zip(in_order, known or [], strict=True)))
        _log.warning("Matched the cost columns to the log's items: %s", pairs_in_words[:300])
    if table.present is not None and source.item and known:
        for odd in table.item_names[len(known) :]:
            raise ValueError(
                f"{source.path} has the item {odd!r}, which the model was not trained on. If "
                "each group has its own items, train with --data.keys in place of --data.item"
            )
    trained = [*(stored.get("features") or []), *(stored.get("costs") or [])]
    for asked, found in zip(features, table.feature_names, strict=False):
        if asked != found and fold(asked) == fold(found) and {asked, found} <= set(trained):
            raise ValueError(
                f"{source.path} has no column {asked!r}. It has {found!r}, but in training that "
                "was a different column"
            )
    return replace(table, costs=table.costs.float())


def _pinned(given: Any, trained: list[str] | None) -> Any:
    """The columns trained on, in their order, unless `given` plainly names other ones."""
    names = [given] if isinstance(given, str) else given or []
    # An array's name stands for its columns, as a pattern does.
    arrays = {fold(name).split("[")[0] for name in trained or [] if "[" in name}
    has_pattern = any(set("*?[") & set(name) or fold(name) in arrays for name in names)
    if not trained or has_pattern or set(names) == set(trained):
        return trained or given
    # The spelling is the user's, since the table may have both `t` and `T`.
    spelled = {fold(name): name for name in names}
    if sorted(spelled) == sorted(map(fold, trained)):
        return [spelled[fold(name)] for name in trained]
    if len(names) != len(trained):
        raise ValueError(
            f"the model takes the columns {trained}, but {names} is a different number of columns"
        )
    return given


def by_name(given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    return {name: name for name in ([given] if isinstance(given, str) else given or ())}


def _pinned_given(given: Any, trained: dict[str, Any] | None) -> Any:
    """A pattern stands for the columns that it gave in training, in their order."""
    if not given or not trained:
        return given
    return {
        name: _pinned(columns, trained[name])
        if isinstance(trained.get(name), list) and isinstance(columns, str)
        else columns
        for name, columns in by_name(given).items()
    }
