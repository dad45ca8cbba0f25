"""A second checkout shares the first one's entries exactly when they are right for it."""

import shutil
import sys
from pathlib import Path

import pytest
from support.caching import build, build_and_compare, make_project, pass_source
from support.programs import write

MODULE = "import glob, inspect, pathlib\nROOT = pathlib.Path(__file__).resolve().parents[1]"

FROM_THE_PLUGIN = [
    "open(os.path.dirname(HERE) + '/data.txt').read()",
    "open(os.path.join(HERE, '..', 'data.txt')).read()",
    "open(f'{HERE}/../data.txt').read()",
    "(ROOT / 'data.txt').read_text()",
    "{path.stem: path.read_text() for path in ROOT.glob('passes/../data.txt')}",
    "[open(name).read() for name in sorted(glob.glob(HERE + '/../data.txt'))]",
    "open('data.txt').read()",
]
BY_OTHER_ROADS = [
    "open(os.path.abspath('data.txt')).read()",
    "open('FIRST/data.txt').read()",
    "open(open('where.txt').read() + '/data.txt').read()",
    "open(os.environ['DATA']).read()",
    "open(context.get_option_value('data')).read()",
    "open(context.get_option_value('data') or ROOT / 'data.txt').read()",
    "(ROOT / context.get_option_value('data')).read_text()",
    "(ROOT / 'data.txt').exists() and open(context.get_option_value('data')).read()",
    "open(bytes.fromhex('HEX')).read()",
    "open(graph.name).read()",
    "(ROOT.parent / 'first' / 'data.txt').read_text()",
    "(lambda folder: open(folder + '/../data.txt').read())(HERE)",
    "open(sys.path[-1] + '/../data.txt').read()",
]


@pytest.mark.parametrize("read", FROM_THE_PLUGIN + BY_OTHER_ROADS)
def test_a_copied_checkout_follows_the_file_that_it_really_reads(read):
    first = Path("first").absolute()
    data = first / "data.txt"
    hook = "value = " + read.replace("FIRST", str(first)).replace("HEX", bytes(data).hex())
    files = {"passes/tune.py": pass_source(hook, MODULE), "data.txt": "1", "where.txt": str(first)}
    make_project(files, first, graph_name=str(data))
    flags, env = [f"--pass_option=data={data}"], {"DATA": data}
    build(*flags, cwd="first", env=env)
    shutil.copytree("first", "second")
    if read in FROM_THE_PLUGIN and sys.version_info >= (3, 11):
        build(*flags, cwd="second", env=env).assert_all_hits()
    # The first checkout's file, and then the second's with the first's as it was.
    seen = set()
    for texts in (("2", "1"), ("1", "3")):
        write(data, texts[0])
        write("second/data.txt", texts[1])
        seen.add(build_and_compare(*flags, cwd="second", env=env).om)
    assert len(seen) == 2


@pytest.mark.parametrize(
    "place",
    [
        "ROOT.name",
        "HERE.split('/')[-2]",
        "os.path.basename(os.path.dirname(HERE))",
        "ROOT.with_suffix('.txt').read_text()",
        "open(os.path.dirname(HERE) + '.txt').read()",
        "os.getcwd()",
        "pathlib.Path().resolve().name",
        "__spec__.origin",
        "globals()['HERE']",
        "inspect.getfile(type(self))",
        "self.run.__code__.co_filename",
        "sys.path[-1]",
        "__import__('_paths').HOME",
    ],
)
def test_a_pass_that_uses_the_name_of_its_folder_follows_it(place):
    files = {"passes/_paths.py": "HOME = __file__"}
    for root in ("first", "second"):
        write(f"{root}.txt", root)
        make_project(files | {"passes/tune.py": pass_source(f"value = {place}", MODULE)}, root)
    first = build(cwd="first")
    build(cwd="first").assert_all_hits()
    assert build_and_compare(cwd="second").om != first.om


def test_a_folder_that_joins_the_search_path_moves_with_the_checkout():
    module = "sys.path.insert(0, os.path.join(HERE, '..', 'lib'))\nimport helper"
    files = {"passes/tune.py": pass_source("value = helper.V, __name__", module)}
    make_project(files | {"lib/helper.py": "V = 1"}, "first")
    first = build(cwd="first")
    shutil.copytree("first", "second")
    assert build_and_compare(cwd="second").assert_all_hits().om == first.om
    write("second/lib/helper.py", "V = 2")
    assert build_and_compare(cwd="second").om != first.om
