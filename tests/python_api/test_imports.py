"""Imports in ge point one way: between its modules, and between the packages that hold them."""

import ast
import re
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from support.cycles import describe, find_cycles
from support.programs import run, write

SOURCES = Path(__file__).resolve().parents[2] / "python"


def modules_in(root):
    """Each module's file. That of a package has the name `package.__init__`."""
    files = sorted((root / "ge").rglob("*.py*"))
    return {
        ".".join(file.relative_to(root).with_suffix("").parts): file
        for file in files
        if file.suffix in (".py", ".pyi")
    }


def names_imported_by(node, package, modules):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        source = resolve_name("." * node.level + (node.module or ""), package)
        members = (f"{source}.{alias.name}" for alias in node.names)
        return [name if {name, f"{name}.__init__"} & modules.keys() else source for name in members]
    if isinstance(node, ast.Call) and re.search("import_module|__import__", ast.unparse(node.func)):
        name = node.args[0]
        if isinstance(name, ast.Constant):
            return [resolve_name(name.value, package)]
        # A computed name may be any that begins as it does.
        start = name.values[0] if isinstance(name, ast.JoinedStr) else None
        prefix = start.value if isinstance(start, ast.Constant) else ""
        return [module for module in modules if module.startswith(prefix)]
    return []


def imports_in(root):
    """Wherever they stand: in functions, under TYPE_CHECKING, and in the bridge's C++."""
    modules = modules_in(root)
    for module, file in modules.items():
        for node in ast.walk(ast.parse(file.read_text())):
            for name in names_imported_by(node, module.rpartition(".")[0], modules):
                yield module, name, f"{file.relative_to(root)}:{node.lineno}"
    for file in sorted(root.glob("*/*.cc")):
        for name in re.findall(r'module_::import\("([\w.]+)"\)', file.read_text()):
            yield f"ge._{file.parent.name}", name, str(file.relative_to(root))


def edges_in(root):
    """An import counts between the two members of the innermost package that holds both ends.

    So `ge.graph.node` importing `ge.error` is an edge from `ge.graph` to `ge.error`, and a cycle of
    modules is a cycle among the members of some package.
    """
    modules, edges = modules_in(root), {}
    for importer, name, where in imports_in(root):
        ends = [f"{x}.__init__" if f"{x}.__init__" in modules else x for x in (importer, name)]
        if ends[1] in modules and ends[0] != ends[1]:
            a, b = (end.split(".") for end in ends)
            depth = next(i for i in range(len(a)) if a[i] != b[i]) + 1
            edges.setdefault((".".join(a[:depth]), ".".join(b[:depth])), f"{where}: import {name}")
    return edges


def test_there_are_no_import_cycles():
    edges = edges_in(SOURCES)
    assert {("ge.passes", "ge.graph"), ("ge._bridge", "ge.error")} <= edges.keys()
    assert not (cycles := find_cycles(edges)), describe(cycles, edges)


LAYERED = {
    "ge/top.py": "import ge.high",
    "ge/high/__init__.py": "from ge.high.a import A",
    "ge/high/a.py": "from ge.high import b",
    "ge/high/b.py": "from ge.low.c import C",
    "ge/high/unused.py": "",
    "ge/low/__init__.py": "",
    "ge/low/c.py": "from ge import _bridge",
    "ge/_bridge/__init__.pyi": "",
}
WITHIN, BETWEEN = {"ge.high.a", "ge.high.b"}, {"ge.high", "ge.low"}


@pytest.mark.parametrize(
    ("file", "text", "cycle"),
    [
        ("ge/high/b.py", "def f():\n    from ge.high.a import A", WITHIN),
        ("ge/high/b.py", "if TYPE_CHECKING:\n    from . import a", WITHIN),
        ("ge/high/b.py", "importlib.import_module('ge.high.a')", WITHIN),
        ("ge/high/a.py", "from ge.high import A", {"ge.high.a", "ge.high.__init__"}),
        ("ge/low/c.py", "import ge.high.unused", BETWEEN),
        ("ge/low/c.py", "import_module(f'ge.high.{name}')", BETWEEN),
        ("bridge/x.cc", 'py::module_::import("ge.low")', {"ge.low", "ge._bridge"}),
    ],
)
def test_each_kind_of_cycle_is_found(tmp_path, file, text, cycle):
    for name, source in LAYERED.items():
        write(tmp_path / name, source)
    assert not find_cycles(edges_in(tmp_path))
    write(tmp_path / file, text)
    assert [set(found) for found in find_cycles(edges_in(tmp_path))] == [cycle]


def test_the_runtime_loads_without_the_compiler():
    program = "import ge.rt2, sys; print(*(x for x in sys.modules if x.split('.')[0] == 'ge'))"
    assert set(run(sys.executable, "-c", program).split()) == {
        "ge",
        "ge._interpreter",
        "ge.rt2",
        "ge._rt2",
    }
