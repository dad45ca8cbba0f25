"""Includes point one way between all folders. A subfolder counts as a folder of its own."""

import posixpath
import re
from pathlib import Path

import pytest
from support.cycles import describe, find_cycles

ROOT = Path(__file__).parents[1]
# Each may include only itself and those after it.
TOP_FOLDERS = ["python", "atc", "compiler", "cache", "runtime_rt2"]
DRIVER = "compiler/driver"
DRIVER_USERS = ["python", "atc", "compiler/api", DRIVER]
SUFFIXES = {".h", ".c", ".cc", ".cu", ".cuh", ".fbs"}
INCLUDE = re.compile(r'\s*#?\s*include\s*(["<])([^">]+)[">]')


def top_of(path):
    return path.split("/")[0]


def is_within(folder, parent):
    return f"{folder}/".startswith(f"{parent}/")


def includes_between_folders(root):
    """A generated header is included by its schema's path, and so counts for that folder."""
    edges = {}
    for path in sorted(path for top in TOP_FOLDERS for path in (root / top).rglob("*")):
        if path.suffix not in SUFFIXES:
            continue
        name = path.relative_to(root).as_posix()
        source = posixpath.dirname(name)
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            quote, header = match.groups()
            if top_of(header) not in TOP_FOLDERS:
                if quote == "<":
                    continue
                header = f"{source}/{header}"
            target = posixpath.dirname(posixpath.normpath(header))
            if target != source:
                edges.setdefault((source, target), f"{name}:{number}: {line.strip()}")
    return edges


def cycles(edges):
    return describe(find_cycles(edges), edges)


def upward_includes(edges):
    return "\n".join(
        line
        for (source, target), line in edges.items()
        if top_of(target) not in TOP_FOLDERS[TOP_FOLDERS.index(top_of(source)) :]
    )


def includes_of_the_driver_from_below(edges):
    return "\n".join(
        line
        for (source, target), line in edges.items()
        if is_within(target, DRIVER) and not any(is_within(source, user) for user in DRIVER_USERS)
    )


@pytest.fixture(scope="module")
def edges():
    found = includes_between_folders(ROOT)
    assert ("atc", DRIVER) in found
    return found


@pytest.mark.parametrize("rule", [cycles, upward_includes, includes_of_the_driver_from_below])
def test_the_sources_have_no(rule, edges):
    if problems := rule(edges):
        pytest.fail(f"Move what both sides need into the lower folder:\n{problems}", pytrace=False)


def edges_of(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return includes_between_folders(root)


def test_each_cycle_is_shown_with_an_include_for_each_edge(tmp_path):
    files = {
        "cache/a.h": '#include "cache/b/b.h"',
        "cache/b/b.cc": '#include <vector>\n#include "../a.h"',
        "compiler/x/x.cc": '#include "compiler/y/y_generated.h"\n#include "cache/a.h"',
        "compiler/y/y.fbs": 'include "compiler/z/z.fbs";',
        "compiler/z/z.cu": "#include <compiler/x/x.h>",
    }
    assert cycles(edges_of(tmp_path, files)).splitlines() == [
        "cache -> cache/b -> cache",
        '    cache/a.h:1: #include "cache/b/b.h"',
        '    cache/b/b.cc:2: #include "../a.h"',
        "compiler/x -> compiler/y -> compiler/z -> compiler/x",
        '    compiler/x/x.cc:1: #include "compiler/y/y_generated.h"',
        '    compiler/y/y.fbs:1: include "compiler/z/z.fbs";',
        "    compiler/z/z.cu:1: #include <compiler/x/x.h>",
    ]


@pytest.mark.parametrize(
    ("rule", "source", "header"),
    [
        (upward_includes, "runtime_rt2/base/a.cc", "cache/cache.h"),
        (upward_includes, "cache/a.cc", "compiler/ir/graph.h"),
        (upward_includes, "compiler/api/a.cc", "atc/atc.h"),
        (includes_of_the_driver_from_below, "compiler/report/a.cc", "compiler/driver/options.h"),
    ],
)
def test_a_wrong_direction_is_found_without_a_cycle(tmp_path, rule, source, header):
    line = f'#include "{header}"'
    assert rule(edges_of(tmp_path, {source: line})) == f"{source}:1: {line}"
