"""Building graphs by calling a function for each op. Those are in ge.es.all."""

import importlib
from types import ModuleType

from ge.es.graph_builder import (
    GraphBuilder,
    InputType,
    TensorHolder,
    attr_scope,
    control_dependency_scope,
)

__all__ = [
    "GraphBuilder",
    "InputType",
    "TensorHolder",
    "attr_scope",
    "control_dependency_scope",
    "get_plugin",
    "list_plugins",
]


def list_plugins() -> list[str]:
    """The names of the modules that hold op functions."""
    return ["all", "custom", "math", "nn"]


def get_plugin(name: str) -> ModuleType | None:
    return importlib.import_module(f"ge.es.{name}") if name in list_plugins() else None
