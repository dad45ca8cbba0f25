"""A second checkout shares the first one's entries exactly when they are right for it."""

import shutil
import sys
from pathlib import Path

import pytest
from support.caching import build, build_and_compare, make_project, pass_source
from support.programs import write

MODULE = "import glob, inspect, pathlib\nROOT = pathlib.Path(__file__).resolve().parents[1]"
# They are there from the start, so that no listing changes.
OUTPUTS = {"model.om": "", "report.json": "", "fusion_result.json": ""}

FROM_THE_PLUGIN = [
    "open(os.path.dirname(HERE) + '/data.txt').read()",
    "open(os.path.join(HERE, '..', 'data.txt')).read(), os.path.basename(__file__)",
    "open(f'{HERE}/../data.txt').read()",
    "(ROOT / 'data.txt').read_text()",
    "{path.stem: path.read_text() for path in ROOT.glob('passes/../data.txt')}, '*', 'path'",
    "[open(name).read() for name in sorted(glob.glob(HERE + '/../data.txt'))]",
    "open('data.txt').read()",
    "0\nimport json\nwith open(ROOT / 'data.txt') as file: value = json.load(file)",
    "0\nfor path in ROOT.glob('data.*'):\n value = path.read_text()",
    "(ROOT / 'data.txt').read_text()\nif not value: raise ValueError(f'{ROOT} has no data')",
]
FROM_THE_SECOND = [
    "open(os.path.abspath('data.txt')).read()",
    "(lambda folder: open(folder + '/../data.txt').read())(HERE)",
    "open(sys.path[-1] + '/../data.txt').read()",
]
FROM_THE_FIRST = [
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
    "0\ntry: from _site import PLACE as data\nexcept ImportError: data = ROOT / 'data.txt'\n"
    "value = open(data).read()",
    "[b.name for a in ROOT.glob('d*') for b in pathlib.Path('FIRST/more').iterdir()]",
    "[]\nfor a in ROOT.glob('d*'):\n for b in pathlib.Path('FIRST/more').iterdir():\n"
    "  value.append(b.name)",
]


@pytest.mark.parametrize("read", FROM_THE_PLUGIN + FROM_THE_SECOND + FROM_THE_FIRST)
def test_a_copied_checkout_follows_the_file_that_it_really_reads(read):
    first = Path("first").absolute()
    data = first / "data.txt"
    hook = "value = " + read.replace("FIRST", str(first)).replace("HEX", bytes(data).hex())
    files = {
        "passes/tune.py": pass_source(hook, MODULE),
        "passes/_site.py": f"PLACE = '{data}'",
        "data.txt": "1",
        "more/1": "",
        "where.txt": str(first),
    }
    make_project(files | OUTPUTS, first, graph_name=str(data))
    flags, env = [f"--pass_option=data={data}"], {"DATA": data}
    before = build(*flags, cwd="first", env=env)
    assert "uncacheable" not in before.summary
    shutil.copytree("first", "second")
    if read in FROM_THE_PLUGIN and sys.version_info >= (3, 11):
        assert build(*flags, cwd="second", env=env).assert_all_hits().om == before.om
    changed = Path("first" if read in FROM_THE_FIRST else "second")
    write(changed / "data.txt", "2")
    write(changed / "more/2", "")
    assert build(*flags, cwd="second", env=env).om != before.om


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
        "0\nwith open(ROOT / 'model.onnx') as file: value = file.name",
        "0\nwith open(ROOT / 'model.onnx') as file: value = (lambda given: given.name)(file)",
        "0\nfrom ge.passes import get_registered_passes\nvalue = get_registered_passes()[0].file",
        "0\ntry: open(ROOT / 'absent')\nexcept OSError as error: value = error.filename",
        "0\ntry: raise ValueError(f'{ROOT}')\nexcept ValueError as error: value = str(error)",
        "0\n@__import__('dataclasses').dataclass\nclass Set: top: str = ROOT\nvalue = Set()",
        "[path.parent.name for path in ROOT.glob('**/model.onnx')]",
    ],
)
def test_a_pass_that_uses_the_name_of_its_folder_follows_it(place):
    files = OUTPUTS | {"passes/_paths.py": "HOME = __file__"}
    for root in ("first", "second"):
        write(f"{root}.txt", root)
        make_project(files | {"passes/tune.py": pass_source(f"value = {place}", MODULE)}, root)
    first = build(cwd="first")
    assert "uncacheable" not in first.summary
    assert build(cwd="second").om != first.om


def test_a_folder_that_joins_the_search_path_moves_with_the_checkout():
    module = "sys.path.insert(0, os.path.join(HERE, '..', 'lib'))\nimport helper"
    files = {"passes/tune.py": pass_source("value = helper.V, __name__", module)}
    make_project(files | {"lib/helper.py": "V = 1"}, "first")
    first = build(cwd="first")
    shutil.copytree("first", "second")
    assert build_and_compare(cwd="second").assert_all_hits().om == first.om
    write("second/lib/helper.py", "V = 2")
    assert build_and_compare(cwd="second").om != first.om


def test_a_plugin_folder_that_is_a_link_follows_the_file_beside_its_target():
    files = {"passes/tune.py": pass_source("value = open(HERE + '/../data.txt').read()")}
    make_project(files | {"data.txt": "1"}, "first")
    first = build(cwd="first")
    shutil.copytree("first", "second")
    write("elsewhere/data.txt", "2")
    Path("second/passes").rename("elsewhere/passes")
    Path("second/passes").symlink_to("../elsewhere/passes")
    assert build_and_compare(cwd="second").om != first.om
