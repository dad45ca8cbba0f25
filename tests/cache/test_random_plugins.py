"""Plug-ins from a grammar of ways to read and keep state: a cached OM equals an uncached one.

OMKIT_CACHE_CASES=2000 runs that many cases instead of a slice.
"""

import os
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.caching import build, build_and_compare, make_project, pass_source, save_model
from support.programs import write

CASES = int(os.environ.get("OMKIT_CACHE_CASES", "30"))
MATRIX = "%%MatrixMarket matrix array real general\n1 1\n{}\n"


@dataclass
class World:
    """All that a plug-in can read. `first` is the checkout that full paths point into."""

    first: Path
    root: Path
    variable: str = "1"
    zone: str = "AAA1"
    option: str = "1"

    def build(self, how):
        flags = [f"--pass_option=mode={self.option}", f"--pass_option=file={self.first}/data.txt"]
        env = {"MODE": self.variable, "TZ": self.zone, "FILE": self.first / "data.txt"}
        return how(*flags, cwd=self.root, env=env | {"PYTHONPATH": self.root / "lib"})


CHANGES = {
    "file": lambda world: write(world.root / "data.txt", "22"),
    "first_file": lambda world: write(world.first / "data.txt", "333"),
    "matrix": lambda world: write(world.root / "m.mtx", MATRIX.format(2)),
    "listing": lambda world: write(world.root / "tables/b.txt", ""),
    "module": lambda world: write(world.root / "lib/settings.py", "V = 2"),
    "variable": lambda world: setattr(world, "variable", "2"),
    "zone": lambda world: setattr(world, "zone", "BBB2"),
    "option": lambda world: setattr(world, "option", "2"),
    "weight": lambda world: save_model(world.root / "model.onnx", seed=1),
    "nothing": lambda world: None,
}

# Each with the change that it should notice.
PATHS = {
    "'data.txt'": "file",
    "os.path.abspath('data.txt')": "file",
    "os.path.join(HERE, '..', 'data.txt')": "file",
    "Path(__file__).resolve().parents[1] / 'data.txt'": "file",
    "(lambda folder: folder + '/../data.txt')(HERE)": "file",
    "os.environ['FILE']": "first_file",
    "open('where.txt').read()": "first_file",
    "context.get_option_value('file')": "first_file",
    "os.path.join(HERE, context.get_option_value('file'))": "first_file",
}
READERS = [
    "open({}).read()",
    "Path({}).read_bytes()",
    "os.path.getsize({})",
    "os.stat({})[6]",
    "os.read(os.open({}, os.O_RDONLY), 9)",
    "__import__('numpy').loadtxt({}).tolist()",
]
SOURCES = {
    "__import__('scipy.io').io.mmread('m.mtx').tolist()": "matrix",
    "os.listdir('tables')": "listing",
    "[path.name for path in (Path(HERE).parent / 'tables').glob('*.txt')]": "listing",
    "os.path.exists('tables/b.txt')": "listing",
    "__import__('settings').V": "module",
    "os.getenv('MODE')": "variable",
    "os.path.expandvars('$MODE')": "variable",
    "time.localtime(0)": "zone",
    "context.get_option_value('mode')": "option",
    "weight.data": "weight",
    "weight.numpy().tolist()": "weight",
    "Path(__file__).parents[1].name": "nothing",
    "os.getcwd()": "nothing",
}
RUNNERS = ["{}", "{}", "in_thread(lambda: {})", "in_pool(lambda: {})", "next({} for _ in 'x')"]
# How a value is kept, and how it is found again.
KEEPERS = [
    ("_shared.{name} = {value}", "_shared.{name}"),
    ("builtins.{name} = {value}", "{name}"),
    ("Graph.{name} = {value}", "Graph.{name}"),
    ("logging.getLogger('{name}').kept = {value}", "logging.getLogger('{name}').kept"),
    ("_shared.memo('{name}').append({value})", "_shared.memo('{name}')"),
    ("decimal.getcontext().prec += number({value}) % 99", "decimal.Decimal(1) / 3"),
    ("random.seed(number({value}))", "random.random()"),
    ("os.environ['{name}'] = str(number({value}))", "os.environ['{name}']"),
]
SHARED = """
    import functools, threading, zlib
    from concurrent.futures import ThreadPoolExecutor

    @functools.cache
    def memo(name):
        return []

    def number(value):
        return zlib.crc32(repr(value).encode())

    def in_pool(read):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(read).result()

    def in_thread(read):
        found = []
        thread = threading.Thread(target=lambda: found.append(read()))
        thread.start()
        thread.join()
        return found[0]
    """
IMPORTS = """\
import builtins, decimal, logging, random, time, _shared
from pathlib import Path
from _shared import in_pool, in_thread, number
from ge.graph import Graph
"""


def draw_read(draw):
    if draw.random() < 0.45:
        path = draw.choice(list(PATHS))
        read, change = draw.choice(READERS).format(path), PATHS[path]
    else:
        read, change = draw.choice(list(SOURCES.items()))
    return draw.choice(RUNNERS).format(read), change


def draw_plugins(draw):
    """Their sources, and the changes that should reach the OM."""
    count = draw.randint(1, 3)
    modules, hooks, values = [[[] for _ in range(count)] for _ in range(3)]
    changes = []
    for index in range(draw.randint(1, 3)):
        read, change = draw_read(draw)
        changes.append(change)
        reader = draw.randrange(count)
        user = draw.randrange(reader, count)
        keep, find = draw.choice(KEEPERS)
        at_import = "context" not in read and "weight" not in read and draw.random() < 0.4
        name = f"kept{index}"
        (modules if at_import else hooks)[reader].append(keep.format(name=name, value=read))
        values[user].append(find.format(name=name))
    lend = "weight = graph.find_node_by_name('weight').get_attr('value')"
    files = {
        f"passes/p{i}.py": pass_source(
            "\n".join([lend, *hooks[i], f"value = [{', '.join(values[i])}]"]),
            IMPORTS + "\n".join(modules[i]),
            name=f"P{i}",
            node=i,
        )
        for i in range(count)
    }
    return files, changes


@pytest.mark.parametrize("seed", range(CASES))
def test_the_cached_om_equals_the_uncached_one(seed, record_property):
    draw = random.Random(seed)
    plugins, changes = draw_plugins(draw)
    first = Path("first").absolute()
    files = {
        "passes/_shared.py": SHARED,
        "data.txt": "1",
        "where.txt": f"{first}/data.txt",
        "m.mtx": MATRIX.format(1),
        "tables/a.txt": "",
        "lib/settings.py": "V = 1",
    }
    make_project(files | plugins, first)
    world = World(first, first)
    before = world.build(build)
    is_cacheable = not any("os.environ['kept" in source for source in plugins.values())
    assert ("uncacheable" not in before.summary) == is_cacheable, before.summary

    if draw.random() < 0.5:
        world.root = Path(shutil.copytree(first, "second")).absolute()
    CHANGES[draw.choice(changes if draw.random() < 0.7 else list(CHANGES))](world)
    after = world.build(build_and_compare)
    record_property("hit", not after.loaded_python)
    record_property("changed", after.om != before.om)
