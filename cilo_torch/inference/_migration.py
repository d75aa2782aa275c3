"""Bringing the contents of an earlier checkpoint up to the present format."""

from dataclasses import asdict, fields
from typing import Any

import torch

from cilo_torch.data import Schema


def migrated(stored: dict[str, Any], is_from_fit: bool) -> dict[str, Any]:
    if stored["format_version"] < 2:
        scaling = stored.get("scaling")
        stored = stored | {"wrappers": [{"kind": "Scaled", **scaling}] if scaling else []}
    if stored["format_version"] < 3:
        notes = stored["data"]
        # Only the command wrote these entries, and only for a table.
        has_table = "item_names" in notes and "settings" in notes
        given = notes["settings"].get("given") or {} if has_table else {}
        stored = stored | {
            "schema": _schema(notes) if has_table else None,
            "seen": _seen(notes, is_from_fit) if has_table else None,
            "needs": [name for name in given if name != "available"],
            "calibration": None,
        }
    return stored


def _schema(notes: dict[str, Any]) -> dict[str, Any]:
    settings = {
        each.name: notes["settings"].get(each.name, each.default) for each in fields(Schema)
    }
    schema = asdict(Schema(**settings))
    means = notes.get("feature_means")
    columns = {name: schema[name] for name in ("features", "costs", "decisions", "probabilities")}
    schema["settled"] = {
        "columns": {
            role: names for role, names in columns.items() if names and isinstance(names, list)
        },
        "given": {name: each for name, each in (schema["given"] or {}).items() if "*" not in name},
        "items": notes["item_names"],
        "categories": notes.get("categories", {}),
        "is_ordered": True,
        "is_wide": means is not None and means.dtype == torch.float64,
        "means": None if means is None else means.tolist(),
        "is_migrated": True,
    }
    return schema


def _seen(notes: dict[str, Any], is_from_fit: bool) -> dict[str, Any]:
    settings = notes["settings"]
    split = {name: settings[name] for name in ("val_fraction", "test_fraction")}
    whole = {
        "fingerprint": notes.get("fingerprint"),
        "split": split | {"order": settings["split"], "seed": settings["seed"] or 0},
        # A search on a time series also trained on its validation periods.
        "trained": ["train", "val"] if settings.get("time") and not is_from_fit else ["train"],
    }
    return dict.fromkeys(("hashes", "levels", "bounds", "parts"), torch.empty(0)) | {"whole": whole}
