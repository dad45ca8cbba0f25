"""The ascend target, with our own atc or a script in the place of Huawei's."""

import os
import shutil
from pathlib import Path

import pytest
from support.deployment import cann_variables
from support.programs import BIN, atc, write
from support.targets import build, failure, save_two_parts

FLAGS = ["--soc_version=Ascend310P3", "--target_option=call_cost=0", "--target_option=byte_cost=0"]
# It refuses the third node, and writes its arguments and a variable as the OM.
VENDOR = """\
    #!/bin/sh
    case "$*" in *--mode=3*)
      grep -q Erf model.onnx || exit 0
      echo '{"op": [{"name": "node_2", "result": "failed",
        "cause": [{"message": "no kernel"}]}]}' > check_result.json
      exit 255
    esac
    echo "$* passes=$ASCEND_GE_PY_PASS_PATH." > part_linux_x86_64.om
    """


@pytest.fixture(autouse=True)
def model():
    save_two_parts()


def install(script):
    write("cann/bin/atc", script).chmod(0o755)
    return {"PATH": f"{BIN}:{Path('cann/bin').absolute()}:{os.defpath}"}


def test_our_own_atc_stands_in_when_it_is_named():
    named = [*FLAGS, f"--target_option=atc={BIN / 'atc'}", "--target_option=cpu_ops=Erf"]
    done = build(*named, target="ascend")
    assert done.om.count(b"\x89OMKIT") == 3
    assert "not on Ascend hardware" not in done.output
    assert "ascend" in atc("--mode=6", "--om=model.om")


def test_huaweis_atc_is_found_behind_ours_and_is_given_the_chip_and_the_options():
    os.mkdir("passes")
    env = install(VENDOR) | {"ASCEND_GE_PY_PASS_PATH": "passes"}
    done = build(*FLAGS, "--target_option=precision_mode_v2=origin", target="ascend", env=env)
    assert "ascend refuses Erf: no kernel" in done.output
    words = b"--framework=5 --precision_mode_v2=origin --soc_version=Ascend310P3 --output=part"
    assert b"--model=model.onnx " + words + b" passes=." in done.om


def test_huaweis_atc_gets_its_own_variables_back_after_our_set_env():
    names = ["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "LD_LIBRARY_PATH", "PYTHONPATH", "DDK_PATH"]
    shown = " ".join(f"${{{name}-unset}}" for name in names)
    huaweis = install(f'#!/bin/sh\necho "<{shown}>" > part.om')
    home = Path("cann").absolute()
    huaweis |= {"ASCEND_HOME_PATH": home, "LD_LIBRARY_PATH": home / "lib64", "PYTHONPATH": home}
    write("cann/lib64/libge_compiler.so", "CANN has a library of this name too")
    done = build(*FLAGS, target="ascend", env=cann_variables(env=huaweis))
    assert f"<{home} unset {home}/lib64 {home} unset>".encode() in done.om


def test_our_own_atc_is_never_taken_for_huaweis():
    os.mkdir("copy")
    shutil.copy(BIN / "atc", "copy")
    message = failure(*FLAGS, target="ascend", env={"PATH": f"{BIN}:{Path('copy').absolute()}"})
    assert "Huawei's atc is not on PATH" in message
    assert "install CANN" in message
    env = install(f'#!/bin/sh\nexec {BIN / "atc"} "$@"')
    assert "starts omkit's own atc; install CANN" in failure(*FLAGS, target="ascend", env=env)


@pytest.mark.parametrize(
    ("flags", "script", "message"),
    [
        (["--soc_version=SM8650"], VENDOR, "such as Ascend310P3"),
        ([], VENDOR, "such as Ascend310P3"),
        ([*FLAGS, "--target_option=atc=absent"], VENDOR, "atc=absent: there is no such file"),
        (FLAGS, "#!/bin/sh\necho E10001: no such chip; exit 255", "E10001: no such chip"),
        (FLAGS, "#!/bin/sh\n", "wrote 0 OM files"),
    ],
)
def test_a_mistake_is_named(flags, script, message):
    assert message in failure(*flags, target="ascend", env=install(script))


def test_tuning_flags_are_passed_on_and_are_part_of_the_key():
    env = install(VENDOR.replace("passes=", "$(cat ../../ops.ini) passes="))
    write("ops.ini", "[ByOpType]\nLeakyRelu=high_precision")
    write("switch.cfg", "TbeSomethingPass:off")
    flags = [*FLAGS, "--op_precision_mode=ops.ini", "--fusion_switch_file=switch.cfg"]
    flags += ["--precision_mode=force_fp32", "--external_weight=1", "--debug_dir=debug"]
    flags += ["--buffer_optimize=l1_optimize", "--target_option=buffer_optimize=off_optimize"]

    def built(*more):
        return build(*flags, *more, target="ascend", env=env)

    first = built("--aicore_num=2")
    for word in (
        f"--op_precision_mode={Path('ops.ini').absolute()}",
        f"--fusion_switch_file={Path('switch.cfg').absolute()}",
        f"--debug_dir={Path('debug').absolute()}",
        "--precision_mode=force_fp32",
        "--buffer_optimize=off_optimize",
        "--aicore_num=2",
    ):
        assert word.encode() in first.om
    assert b"external_weight" not in first.om
    assert "Note: --external_weight tunes nothing" in first.output
    assert "LeakyRelu" not in first.output
    assert built("--aicore_num=2").om == first.om
    assert b"--aicore_num=4" in built("--aicore_num=4").om
    write("ops.ini", "[ByOpType]\nTanh=high_precision")
    assert b"Tanh=high_precision" in built("--aicore_num=2").om


def test_a_node_that_is_named_for_precision_stays_on_the_cpu():
    write("ops.ini", "[ByNodeName]\nleak=high_precision")
    flags = [*FLAGS, "--op_precision_mode=ops.ini", "--target_option=cpu_ops=Erf"]
    done = build(*flags, target="ascend", env=install(VENDOR))
    assert "LeakyRelu" in done.output.partition("On the CPU:")[2]


def test_calibration_is_not_passed_on():
    write("compress.cfg", "calibration:\n{\n input_data_dir: ./data.bin\n}")
    flags = [*FLAGS, "--compression_optimize_conf=compress.cfg"]
    assert "sees only parts" in failure(*flags, target="ascend", env=install(VENDOR))
