"""Loads a target, and has it do one job. The replies are read by compiler/targets/plugin.cc."""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ge.targets._errors import TargetError
from ge.targets._setup import Kind, Read, Setup
from ge.targets._target import Model, Node, Registration, Target, registrations


def load(path: Path) -> Registration:
    source = path / "__init__.py" if path.is_dir() else path
    spec = importlib.util.spec_from_file_location("ge_target", source)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not from bytecode, which Python may take for fresh after a quick edit.
    exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), module.__dict__)
    # It may derive from another target, and so import that.
    own = [found for found in registrations if found.target.__module__.startswith(spec.name)]
    if len(own) != 1:
        raise TargetError(
            f"'{path}' registers {len(own)} targets; put @register_target(...) on one class"
        )
    return own[0]


def create(registration: Registration, setup: Setup) -> Target:
    target = registration.target(setup)
    setup._is_open = False
    return target


def _imported_packages(path: Path) -> set[str]:
    """From the source, since a Watch does not see a module that Python loaded as it started."""
    modules: set[str] = set()
    for source in path.rglob("*.py") if path.is_dir() else [path]:
        for node in ast.walk(ast.parse(source.read_bytes(), source)):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"ge"}


def introduce(path: Path, registration: Registration, setup: Setup) -> bytes:
    target = registration.target(setup)
    declared = {read.name for read in setup._reads if read.kind == Kind.PACKAGE}
    for name in sorted(_imported_packages(path) - declared):
        setup.package(name)
    setup._is_open = False
    target.probe()
    return json.dumps(registration.description).encode()


def head_of_reply(reads: Sequence[Read]) -> bytes:
    """Paths need not be UTF-8, so they follow the JSON. A NUL ends each piece."""
    fields = [
        {"kind": read.kind, "name": read.name, "files": read.files, "seen": ""} for read in reads
    ]
    paths = [os.fsencode(read.found or "") for read in reads]
    return b"\0".join([json.dumps(fields).encode(), *paths, b""])


def read_model(descriptor: int) -> Model:
    with open(descriptor, "rb") as request:
        nodes = [
            Node(name, op_type, tuple(inputs), tuple(outputs))
            for name, op_type, inputs, outputs in json.loads(request.readline())
        ]
        return Model(request.read(os.fstat(descriptor).st_size - request.tell()), nodes)


def check(target: Target, model: Model) -> bytes:
    positions = {node: position for position, node in enumerate(model.nodes)}
    refusals = target.check(model)
    if not isinstance(refusals, Mapping) or not all(
        node in positions and isinstance(reason, str) for node, reason in refusals.items()
    ):
        raise TargetError("its check must return a dict from some of model.nodes to strings")
    pairs = sorted((positions[node], reason) for node, reason in refusals.items())
    return json.dumps(pairs, ensure_ascii=False).encode(errors="replace")


def compile_part(target: Target, model: Model) -> bytes:
    code = target.compile(model)
    if not isinstance(code, bytes | bytearray) or not code:
        raise TargetError("its compile must return bytes, and at least one")
    return code
