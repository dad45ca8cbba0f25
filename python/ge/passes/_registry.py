"""The passes that plug-ins, and the running program, have registered."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from ge import _importing
from ge._arguments import expect, expect_name
from ge._bridge import PassRegistration
from ge._bridge import PassStage as PassStage
from ge.error import GeError
from ge.passes._kinds import DecomposePass, FusionBasePass, PatternFusionPass

PassClass = TypeVar("PassClass", bound=type[FusionBasePass])

_FIELDS = ("descriptor_key", "pass_name", "module_name", "class_name", "stage", "kind", "op_types")


@dataclass(frozen=True)
class PassDescriptor:
    pass_name: str
    stage: PassStage
    kind: str
    op_types: list[str]
    cacheable: bool
    pass_class: type[FusionBasePass]
    plugin: str  # Empty for the running program.
    file: str

    @property
    def module_name(self) -> str:
        return self.pass_class.__module__

    @property
    def class_name(self) -> str:
        return self.pass_class.__name__

    @property
    def descriptor_key(self) -> str:
        return f"{self.module_name}:{self.class_name}:{self.pass_name}"


_passes: dict[str, PassDescriptor] = {}
_by_plugin: dict[str, dict[str, PassDescriptor]] = {}


def _kind_of(pass_class: type) -> str:
    if not isinstance(pass_class, type) or not issubclass(pass_class, FusionBasePass):
        raise TypeError(
            f"{pass_class!r} is no pass; derive it from one of the classes of ge.passes"
        )
    if issubclass(pass_class, DecomposePass):
        return "decompose"
    return "pattern_fusion" if issubclass(pass_class, PatternFusionPass) else "fusion_base"


def _register(
    pass_class: type[FusionBasePass],
    name: str,
    stage: PassStage,
    op_types: list[str],
    cacheable: bool,
) -> None:
    file = getattr(sys.modules.get(pass_class.__module__), "__file__", None)
    place = os.path.realpath(file) if file else pass_class.__module__
    plugin = _importing.plugin.get()
    if earlier := _passes.get(name):
        if (earlier.file, earlier.pass_class.__qualname__) != (place, pass_class.__qualname__):
            raise ValueError(
                f"the name '{name}' is taken by the pass {earlier.class_name} in {earlier.file}"
            )
        if earlier.plugin != plugin:
            return  # One file, imported both as a plug-in and by name.
    kind = _kind_of(pass_class)
    _passes[name] = _by_plugin.setdefault(plugin, {})[name] = PassDescriptor(
        name, stage, kind, op_types, cacheable, pass_class, plugin, place
    )


def register_fusion_pass(
    *, name: str, stage: PassStage, kind: str | None = None, cacheable: bool = True
) -> Callable[[PassClass], PassClass]:
    """Registers a FusionBasePass or a PatternFusionPass under a name that no other pass has."""
    expect_name(name, "name")
    expect(stage, PassStage, "stage")

    def register(pass_class: PassClass) -> PassClass:
        actual = _kind_of(pass_class)
        if actual == "decompose":
            raise TypeError(f"register {pass_class.__name__} with @register_decompose_pass")
        if kind not in (None, actual):
            raise ValueError(f"{pass_class.__name__} is of kind '{actual}', not '{kind}'")
        _register(pass_class, name, stage, [], cacheable)
        return pass_class

    return register


def register_decompose_pass(
    *, name: str, stage: PassStage, op_types: Iterable[str], cacheable: bool = True
) -> Callable[[PassClass], PassClass]:
    expect_name(name, "name")
    expect(stage, PassStage, "stage")
    if isinstance(op_types, str):
        raise TypeError(f"op_types must be a list, such as ['{op_types}']")
    types = [expect_name(op_type, "an op type") for op_type in op_types]
    if not types:
        raise ValueError("op_types must not be empty")

    def register(pass_class: PassClass) -> PassClass:
        if _kind_of(pass_class) != "decompose":
            raise TypeError(f"{pass_class.__name__} must derive from DecomposePass")
        _register(pass_class, name, stage, types, cacheable)
        setattr(pass_class, "op_types", types)  # noqa: B010
        return pass_class

    return register


def get_registered_passes() -> list[PassDescriptor]:
    return list(_passes.values())


def get_registered_pass_dicts() -> list[dict[str, Any]]:
    return [{field: getattr(entry, field) for field in _FIELDS} for entry in _passes.values()]


def get_registered_pass_by_descriptor_key(key: str) -> PassDescriptor | None:
    return next((entry for entry in _passes.values() if entry.descriptor_key == key), None)


def clear_registered_passes() -> None:
    _passes.clear()
    _by_plugin.clear()


def registrations(plugin: str) -> list[PassRegistration]:
    return [
        PassRegistration(entry.pass_name, entry.stage, bool(entry.cacheable))
        for entry in list(_by_plugin.get(plugin, {}).values())
    ]


def find(name: str) -> PassDescriptor:
    if name not in _passes:
        raise GeError(f"the pass '{name}' is no longer registered")
    return _passes[name]


def unload(plugin: str) -> None:
    for name in _by_plugin.pop(plugin, {}):
        del _passes[name]
