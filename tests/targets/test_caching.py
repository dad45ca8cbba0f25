"""The cache of a vendor's work, on one machine and between machines."""

import time
import venv
from pathlib import Path

import pytest
from support.caching import machine, pass_source
from support.programs import atc, write
from support.servers import BazelRules, serving
from support.targets import build, build_watching_programs, failure, save_two_parts, write_target

FIRST, SECOND = BOTH = ["MatMul LeakyRelu", "MatMul Tanh"]
GEARS = ["--input_shape=x:-1,8", "--dynamic_batch_size=1,2,4,8"]
WITH_TOOL = {
    "setup": """
        self.tool = setup.program("acmec", ["../lib/*.so"])
        if self.tool is None:
            raise TargetError("install the SDK")""",
    "compile": "run_tool(self.tool)",
}
# More pieces than travel at once.
LARGE = "return hashlib.shake_128(model.onnx).digest(30_000_000 if len(model.nodes) == 1 else 9)"


@pytest.fixture(autouse=True)
def project():
    save_two_parts()
    write_target()


def install_sdk(folder, version=1):
    write(f"{folder}/bin/acmec", "#!/bin/sh\n").chmod(0o755)
    write(f"{folder}/lib/libacme.so", f"version {version}")
    return {"PATH": Path(folder, "bin").absolute()}


def remote_folder():
    return f"--remote_cache={Path('remote').absolute().as_uri()}"


def test_a_second_build_runs_nothing_and_writes_the_same_bytes():
    first, programs = build_watching_programs()
    assert any(program.startswith("python") for program in programs)
    second, programs = build_watching_programs()
    assert (first.compiled, programs) == (BOTH, ["atc"])
    assert first.om == second.om == build("--cache_mode=off").om
    assert " 0 misses" in second.summary
    assert build("--cache_mode=refresh").compiled == BOTH


def test_a_part_is_known_by_its_weights_and_not_by_its_names():
    build()
    save_two_parts(prefix="other_")
    renamed = build()
    assert renamed.jobs == []
    assert "in other_between" in renamed.output
    save_two_parts(seeds=(0, 2))
    assert build().compiled == [SECOND]


def test_editing_a_pass_recompiles_only_the_part_that_it_changed():
    write("passes/tune.py", pass_source("value = 1"))
    before = build("--py_pass_path=passes")
    write("passes/tune.py", pass_source("value = 2"))
    after = build("--py_pass_path=passes")
    assert (before.compiled, after.compiled) == (BOTH, [FIRST])
    assert before.om != after.om == build("--py_pass_path=passes", "--cache_mode=off").om
    write("passes/tune.py", pass_source("value = 1 + 1"))
    assert build("--py_pass_path=passes").jobs == []


def test_the_chip_the_options_and_the_variables_are_in_the_key():
    write_target(setup="self.salt = setup.soc_version, setup.option('a'), setup.variable('ACME')")
    cases = [
        (["--soc_version=A1", "--target_option=a=1"], {}),
        (["--soc_version=A2", "--target_option=a=1"], {}),
        (["--soc_version=A1", "--target_option=a=2"], {}),
        (["--soc_version=A1", "--target_option=a=1"], {"ACME": "1"}),
    ]
    oms = [build(*flags, env=env).om for flags, env in cases]
    assert len(set(oms)) == len(cases)
    for (flags, env), om in zip(cases, oms, strict=True):
        again = build(*flags, "--target_option=jobs=1", "--target_option=timeout=99", env=env)
        assert (again.jobs, again.om) == ([], om)


def test_a_tool_counts_by_its_files_and_not_by_its_place():
    write_target(**WITH_TOOL)
    build(env=install_sdk("here"))
    assert build(env=install_sdk("there")).jobs == []
    updated = build(env=install_sdk("here", version=2))
    assert updated.compiled == BOTH
    assert "the vendor's tool 'acmec' changed" in updated.summary


def test_the_target_and_the_modules_that_it_imports_are_in_the_key():
    write_target(compile="import helper\nself.salt = helper.SALT")
    oms = set()
    for salt in (1, 2):
        write("lib/helper.py", f"SALT = {salt}")
        oms.add(build(env={"PYTHONPATH": "lib"}).om)
    write_target(compile="import helper\nself.salt = -helper.SALT")
    assert len(oms | {build(env={"PYTHONPATH": "lib"}).om}) == 3


@pytest.mark.parametrize(
    ("use", "file", "text"),
    [
        ("self.salt = __import__('outer').SALT", "lib/inner.py", "SALT = {}"),
        ("self.salt = __import__('space.inner').inner.SALT", "lib/space/inner.py", "SALT = {}"),
        ("self.salt = Path(os.environ['HERE'], 'salt').read_text()", "salt", "{}"),
        ("run_tool('acmec'); self.salt = Path('out').read_text()", "bin/acmec", "echo {} > out"),
    ],
)
def test_what_a_job_uses_without_asking_for_it_is_in_the_key(use, file, text):
    """Even that it was absent."""
    write_target(compile=f"try: {use}\nexcept (ImportError, OSError, TargetError): pass")
    write("lib/outer.py", "from inner import SALT")
    env = {"PYTHONPATH": "lib", "HERE": Path.cwd(), "PATH": Path("bin").absolute()}
    oms = [build(env=env).om]
    for salt in (1, 2):
        write(file, "#!/bin/sh\n" + text.format(salt)).chmod(0o755)
        oms.append(build(env=env).om)
    assert len(set(oms)) == 3
    write(file, "#!/bin/sh\n" + text.format(1))
    again = build(env=env)
    assert (again.jobs, again.om) == ([], oms[1])


def test_a_package_that_another_imports_counts_by_its_content_and_not_by_its_place():
    write_target(compile="import outer")
    for place in ("here", "there"):
        write(f"{place}/outer.py", "import space.inner")
        write(f"{place}/space/inner/__init__.py", "")
    build(env={"PYTHONPATH": "here"})
    assert build(env={"PYTHONPATH": "there"}).jobs == []


def test_a_module_that_a_pth_file_leads_to_counts_for_its_own_python():
    write_target(compile="import helper\nself.salt = helper.SALT")
    oms = set()
    for salt in (1, 2):
        venv.create(f"venv{salt}", symlinks=True)
        folder = write(f"lib{salt}/helper.py", f"SALT = {salt}").parent.absolute()
        write(next(Path().glob(f"venv{salt}/lib/*/site-packages")) / "helper.pth", str(folder))
        env = {"ATC_PYTHON": f"venv{salt}/bin/python"}
        oms.add(build(env=env).om)
        assert build(env=env).jobs == []
    assert len(oms) == 2


def test_a_second_machine_starts_neither_python_nor_the_vendors_tool():
    save_two_parts(rows="N")
    write_target(**WITH_TOOL)
    write("passes/tune.py", pass_source("value = 1"))
    with serving(BazelRules()) as url:
        flags = [*GEARS, "--py_pass_path=passes", f"--remote_cache={url}"]
        first, programs = build_watching_programs(
            *flags, "--share_weights", env=machine("one") | install_sdk("one/sdk")
        )
        assert len(first.compiled) == 8
        assert {"sh", "libpython"} <= {name.replace("dash", "sh") for name in programs}
        assert "--share_weights sends them to the remote cache" in first.output
        second, programs = build_watching_programs(
            *flags, env=machine("two") | install_sdk("two/sdk")
        )
    assert programs == ["atc"], first.output + second.output
    assert second.om == first.om


def test_a_slow_server_is_given_more_time_for_parts_than_for_passes():
    class Slow(BazelRules):
        def get(self, path, headers):
            time.sleep(pauses.pop() if pauses else 0)
            return super().get(path, headers)

    pauses = []
    with serving(Slow()) as url:
        build(f"--remote_cache={url}", "--share_weights", env=machine("one"))
        pauses += [2, 0]
        assert build(f"--remote_cache={url}", env=machine("two")).jobs == []


def test_a_machine_without_the_tools_builds_only_what_the_cache_has():
    write_target(**WITH_TOOL)
    first = build(remote_folder(), "--share_weights", env=machine("one") | install_sdk("sdk"))
    second = build(remote_folder(), env=machine("two"))
    assert second.om == first.om
    assert "are not installed here" in second.output
    save_two_parts(seeds=(0, 2))
    assert "install the SDK" in failure(remote_folder(), env=machine("two"))


def test_parts_stay_on_the_machine_without_share_weights():
    write_target(compile="return model.onnx + hashlib.shake_128(b'').digest(1_000_000)")
    first = build(remote_folder(), env=machine("one"))
    assert "they stay out of the remote cache; --share_weights" in first.output
    atc("cache", "export", "bundle", env=machine("one"))
    for shared in [Path("bundle"), *Path("remote").rglob("*")]:
        assert shared.stat().st_size < 20_000
    second = build(remote_folder(), env=machine("two"))
    assert second.compiled == BOTH
    assert "--share_weights" in second.summary
    assert build(remote_folder(), "--share_weights", env=machine("one")).jobs == []
    assert build(remote_folder(), env=machine("three")).jobs == []


def test_a_large_part_is_kept_and_shared_and_a_damaged_piece_costs_only_time():
    write_target(compile=LARGE)
    flags = ["--target_option=cpu_ops=Tanh", remote_folder()]
    first = build(*flags, "--share_weights", env=machine("one"))
    assert len(first.om) > 30_000_000
    for again in build(flags[0], env=machine("one")), build(*flags, env=machine("two")):
        assert (again.jobs, again.om == first.om) == ([], True)
    piece = min(Path("remote/cas").iterdir())
    piece.write_bytes(piece.read_bytes()[:-1] + b"?")
    third = build(*flags, env=machine("three"))
    assert (third.compiled, third.om == first.om) == (["MatMul"], True)


def test_what_the_gears_parts_have_in_common_is_shared_once():
    save_two_parts(rows="N")
    write_target(
        compile="""
        own = hashlib.shake_128(model.onnx).digest(1000)
        return own[: own[0]] + hashlib.shake_128(b"weights").digest(6_000_000) + own"""
    )
    first = build(*GEARS, remote_folder(), "--share_weights", env=machine("one"))
    assert sum(piece.stat().st_size for piece in Path("remote/cas").iterdir()) < len(first.om) / 2
    second = build(*GEARS, remote_folder(), env=machine("two"))
    assert (second.jobs, second.om == first.om) == ([], True)


def test_a_part_that_outgrows_the_local_cache_is_still_shared():
    write_target(compile=LARGE)
    flags = ["--target_option=cpu_ops=Tanh", remote_folder(), "--cache_max_size=8M"]
    assert "raise --cache_max_size" in build(*flags, "--share_weights").output
    assert build(*flags).jobs == []
