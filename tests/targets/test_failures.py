"""A target or a vendor's tool that goes wrong."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.programs import BIN, write
from support.targets import build, failure, save_two_parts, write_target

# It starts a daemon, which leaves the process group, and a plain child. All three note their ids.
SPAWN = """
tools = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (True, False)]
Path("scratch").mkdir()
Path("scratch/file").touch()
Path("scratch").chmod(0o500)
with open(os.environ["JOBS"] + ".ids", "a") as ids:
    print(os.getpid(), *[tool.pid for tool in tools], file=ids)
print("the vendor's last words")
"""


@pytest.fixture(autouse=True)
def model():
    save_two_parts()


def started():
    ids = Path("jobs.txt.ids")
    return ids.read_text().split() if ids.exists() else []


def survivors():
    assert started()
    return [process for process in started() if Path("/proc", process).exists()]


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("job", "fault", "cause"),
    [
        ("compile", "run_tool('sh', '-c', 'exit 3')", "'sh' exited with status 3"),
        ("compile", "run_tool('sh', '-c', 'kill -SEGV $$')", r"'sh' crashed \(Segmentation"),
        ("compile", "os.abort()", r"it crashed \(Aborted\)"),
        ("compile", "os.kill(os.getpid(), signal.SIGKILL)", "want of memory .*jobs=1"),
        ("compile", "os._exit(0)", "it exited with status 0"),
        ("compile", "1 / 0", r'(?s)acme.py", line \d+, in compile.*ZeroDivisionError'),
        ("check", "os.abort()", r"it crashed \(Aborted\)"),
    ],
)
def test_a_fault_is_reported_with_the_part_the_log_and_a_remedy(job, fault, cause):
    write_target(**{job: SPAWN + fault})
    message = failure("--target_option=jobs=1")
    assert re.search(rf"the target acme failed in {job[:-1]}\w+ part1 \('first' to", message)
    assert re.search(cause, message)
    assert "the vendor's last words" in message
    assert "--target_option=cpu_ops=TYPE" in message
    assert survivors() == []


def test_a_tool_that_hangs_is_stopped():
    write_target(compile=SPAWN + "signal.signal(signal.SIGTERM, signal.SIG_IGN)\ntime.sleep(600)")
    message = failure("--target_option=timeout=2")
    assert "stopped after 2 s; if it needs longer, raise --target_option=timeout" in message
    assert survivors() == []


def test_one_failure_stops_the_other_jobs():
    fail_second = """
while len(Path(os.environ["JOBS"] + ".ids").read_text().split()) < 6:
    time.sleep(0.01)
assert model.nodes[-1].op_type != "Tanh"
time.sleep(600)"""
    write_target(compile=SPAWN + fail_second)
    assert "failed in compiling part2" in failure("--target_option=jobs=2")
    assert survivors() == []


def test_what_a_tool_leaves_running_after_a_success_is_ended():
    write_target(compile=SPAWN)
    build()
    assert (survivors(), os.listdir("tmp")) == ([], [])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_tool_or_file_outlives_atc(stop):
    write_target(compile=SPAWN + "time.sleep(600)")
    write("model.om", "earlier")
    os.mkdir("tmp")
    env = os.environ | {"JOBS": os.path.abspath("jobs.txt"), "TMPDIR": os.path.abspath("tmp")}
    words = [BIN / "atc", "--model=model.onnx", "--output=model", "--target=acme.py"]
    with subprocess.Popen(
        [*words, "--target_option=jobs=1"],
        env=env,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as atc:
        wait_until(started)
        os.killpg(atc.pid, stop)
    wait_until(lambda: not survivors() and not os.listdir("tmp"))
    assert Path("model.om").read_text() == "earlier"


def test_the_parts_that_were_done_before_a_failure_are_kept():
    write_target(compile="assert model.nodes[-1].op_type != os.environ.get('BAD')")
    failure("--target_option=jobs=1", env={"BAD": "Tanh"})
    assert build().compiled == ["MatMul Tanh"]


@pytest.mark.parametrize(
    ("bodies", "message"),
    [
        ({"setup": "raise TargetError('buy the SDK')"}, "E10001: --target=acme: buy the SDK\n"),
        ({"setup": "def"}, "SyntaxError"),
        ({"setup": "setup.program('sh', 'lib*')"}, "files must be a list of patterns"),
        ({"check": "return ['Erf']"}, "its check must return a dict"),
        ({"compile": "return 'code'"}, "its compile must return bytes"),
        ({"compile": "self.setup.option('late')"}, "ask for 'late' in __init__"),
        ({"compile": "run_tool('/absent/cc')"}, "cannot run '/absent/cc': No such file"),
    ],
)
def test_a_mistake_in_a_target_is_named(bodies, message):
    write_target(**bodies)
    assert message in failure()


def test_a_file_must_register_a_target():
    write("acme.py", "")
    assert "registers 0 targets; put @register_target" in failure()


def test_a_python_that_does_not_work_is_named():
    write_target()
    assert "set ATC_PYTHON" in failure(env={"PYTHONHOME": "/absent"})
