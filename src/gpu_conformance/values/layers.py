"""Merge layers of settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpu_conformance import files
from gpu_conformance.errors import UsageError


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win: maps merge, null deletes, and anything else replaces, lists included."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if value is None:
                merged.pop(key, None)
            elif isinstance(value, Mapping):
                below = merged.get(key)
                merged[key] = merge(below if isinstance(below, Mapping) else {}, value)
            else:
                merged[key] = value
    return merged


def read_values(path: Path) -> list[dict[str, Any]]:
    """The layers in a Helm values file: one for each document."""
    documents = files.read_yaml(path)
    for document in documents:
        if not isinstance(document, dict):
            found = "a list" if isinstance(document, list) else "a single value"
            raise UsageError(f"{path}: Helm values must be a map of settings, but this is {found}")
    return documents


def lookup(values: Mapping[str, Any], path: str) -> Any:
    """The value at a dotted path, or None."""
    found: Any = values
    for key in path.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return found
