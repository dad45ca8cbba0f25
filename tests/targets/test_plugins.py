"""Finding a target, what it is shown, and its options."""

import os
import re
from pathlib import Path

import onnx
import pytest
from support.programs import ROOT, write
from support.targets import build, failure, save_two_parts, write_target

BOTH = ["MatMul LeakyRelu", "MatMul Tanh"]


@pytest.fixture(autouse=True)
def model():
    save_two_parts()


@pytest.mark.parametrize(
    ("path", "env"),
    [
        ("vendor/acme.py", {"ATC_TARGET_PATH": "vendor"}),
        ("vendor/acme/__init__.py", {"ATC_TARGET_PATH": "vendor"}),
        ("site/ge_targets/acme.py", {"PYTHONPATH": "site"}),
    ],
)
def test_a_target_outside_the_tree_is_found_by_name(path, env):
    write_target(path)
    assert build(target="acme", env=env).compiled == BOTH


def test_an_unknown_target_is_answered_with_those_that_there_are():
    assert re.search(r"E10001: --target=qn: .* ascend, qnn", failure(target="qn"))
    assert "there is no such .py file" in failure(target="absent.py")


def test_a_reason_is_shown_with_the_users_names():
    write_target()
    assert re.search(r"no Erf of leak\S* in between", build().output)


def test_an_option_that_no_one_reads_is_refused():
    write_target(setup="setup.option('level')")
    assert re.search(r"no option 'levle', only .*level", failure("--target_option=levle=1"))
    assert "it must be a number" in failure("--target_option=jobs=many")


def test_an_options_value_reaches_the_target_as_typed():
    value = "a=b; $(touch x) 'é'"
    write_target(setup=f"assert setup.option('text') == {value!r}")
    assert build(f"--target_option=text={value}").compiled == BOTH


def test_an_op_that_is_kept_on_the_cpu_is_never_shown_to_the_target():
    write_target()
    done = build("--target_option=cpu_ops=Tanh, LeakyRelu")
    assert done.compiled == ["MatMul", "MatMul"]
    assert not re.search("Tanh|LeakyRelu", " ".join(done.jobs))
    assert "cpu_ops lists it" in done.output


def test_each_jobs_model_and_log_can_be_kept():
    write_target(compile="print('from the vendor')")
    build("--target_option=keep=kept")
    folders = list(Path("kept").glob("atc-compile-*"))
    assert len(folders) == 2
    for folder in folders:
        onnx.checker.check_model(folder / "model.onnx", full_check=True)
        assert (folder / "log.txt").read_text() == "from the vendor\n"


def test_parts_are_compiled_side_by_side_and_a_long_wait_shows_progress():
    write_target(
        compile="""
        while Path(os.environ["JOBS"]).read_text().count("compile") < 2:
            time.sleep(0.01)
        time.sleep(1.5)"""
    )
    done = build("--target_option=jobs=2", "--target_option=timeout=60")
    assert re.search(r"\[ +\d+ s\] compiling for acme: 0 of 2 done, 2 running", done.output)


def test_no_more_jobs_run_than_were_allowed():
    write_target(
        compile="""
        busy = Path(os.environ["JOBS"] + ".busy")
        busy.mkdir()
        time.sleep(0.2)
        busy.rmdir()"""
    )
    assert build("--target_option=jobs=1").compiled == BOTH


def test_a_job_leaves_nothing_in_the_users_folder_and_imports_nothing_from_it():
    write("json.py", "raise SystemExit('not this one')")
    write_target(compile="Path('litter').touch()")
    build()
    assert (list(Path().rglob("litter")), os.listdir("tmp")) == ([], [])


def test_an_output_cannot_replace_the_target():
    source = write_target().read_text()
    assert "acme.py" in failure("--export_onnx=acme.py")
    assert Path("acme.py").read_text() == source


def test_the_manuals_target_works_with_a_vendors_program():
    manual = (ROOT / "docs/npu.md").read_text()
    write("acme.py", re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    write("bin/acmec", '#!/bin/sh\necho "code for $2 at $3" > "$5"').chmod(0o755)
    flags = ["--soc_version=A2", "--target_option=level=3"]
    flags += ["--target_option=call_cost=0", "--target_option=byte_cost=0"]
    assert "install the Acme SDK" in failure(*flags)
    assert b"code for --chip=A2 at -O3" in build(*flags, env={"PATH": "bin"}).om
