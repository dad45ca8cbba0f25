"""The process that compiler/targets/worker.cc starts for a job.

It runs the target in a child and only watches, so nothing that a vendor's tool does can stop it
from reporting, ending every process that the tool started, and removing the tool's files. Standard
input closes when the compiler has gone or has lost interest.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import select
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ge import _stand_in
from ge.targets import _jobs
from ge.targets._errors import TargetError, ToolError, describe_end, without_colours
from ge.targets._setup import Setup
from ge.targets._watching import Watch

_REQUEST, _REPLY = 3, 4
# An outcome is one of these, and a message.
_ANSWERED, _REFUSED, _FAILED = "A", "R", "F"

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_POLL_SECONDS = 0.2
_LOG_LINES, _LOG_BYTES = 15, 4000


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _outcome_of(work: Callable[[], list[bytes]]) -> str:
    try:
        answer = work()
        with open(_REPLY, "wb") as reply:
            reply.writelines(answer)
        return _ANSWERED
    except TargetError as error:
        return f"{_REFUSED}{error}"
    except ToolError as error:
        return f"{_FAILED}{error}"
    except BaseException as error:
        from ge._failure import describe

        return _FAILED + describe(error, error.__traceback__).decode()


def _be_child(work: Callable[[], list[bytes]], folder: Path, outcome_file: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.chdir(folder)
        os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open("log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 1)
        os.dup2(1, 2)
        sys.stdout = sys.stderr  # Which is not buffered, so a crash loses no line.
        faulthandler.enable()
        os.write(outcome_file, _outcome_of(work).encode(errors="backslashreplace"))
        os._exit(0)  # A vendor's library may crash or hang in its destructors.
    finally:
        os._exit(1)


def _wait(child: int, alive: int, timeout: float) -> int | None:
    """The child's exit status, or None if it takes too long. `alive` is a pipe that it holds."""
    deadline = time.monotonic() + timeout
    watched = [0, alive]
    pause = _POLL_SECONDS
    while time.monotonic() < deadline:
        ready = select.select(watched, [], [], pause)[0]
        if 0 in ready:
            sys.exit(1)
        # It is left unreaped, so that no other process can take the number of its group.
        if end := os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
        if ready:  # A process closes its files a moment before it ends.
            watched, pause = [0], 0.001
    return None


def _children() -> list[int]:
    found = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{process}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(process))
    return found


def _end_descendants(child: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    # Those that left its group become our children as their parents end.
    with contextlib.suppress(ChildProcessError, PermissionError):
        while os.waitpid(-1, os.WNOHANG)[0] != 0 or _kill_children():
            pass


def _kill_children() -> bool:
    children = _children()
    for child in children:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    return bool(children)


def _supervise(work: Callable[[], list[bytes]], folder: Path, timeout: float) -> str:
    outcome_file = os.memfd_create("outcome")
    alive, held = os.pipe()
    child = os.fork()
    if child == 0:
        _be_child(work, folder, outcome_file)
    try:
        os.close(held)
        status = _wait(child, alive, timeout)
    finally:
        _end_descendants(child)
    if outcome := os.pread(outcome_file, 1 << 16, 0):
        return outcome.decode(errors="replace")
    if status is None:
        return (
            f"{_FAILED}it was stopped after {timeout:g} s; "
            "if it needs longer, raise --target_option=timeout=SECONDS"
        )
    return f"{_FAILED}it {describe_end(status)}"


def _end_of_log(folder: Path) -> str:
    try:
        with open(folder / "log.txt", "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
            text = without_colours(log.read().decode(errors="replace"))
    except OSError:
        return ""
    lines = [line for line in text.splitlines() if line.strip()][-_LOG_LINES:]
    return "\nIts last output:" + "".join(f"\n  {line}" for line in lines) if lines else ""


def _remedy(job: str, kept: Path | None) -> str:
    if job == "introduce":
        return "\nMend the target, or install it again."
    files = f"are in '{kept}'" if kept else "stay if you add --target_option=keep=FOLDER"
    return (
        "\nIf one op is the cause, replace it in a pass, or leave it on the CPU with "
        f"--target_option=cpu_ops=TYPE. The model and the whole log {files}."
    )


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # A tool may leave folders that it has made read-only.
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _run(job: str, path: Path, setup: Setup, timeout: float, keep: str) -> str:
    def answer() -> bytes:
        registration = _jobs.load(path)
        if job == "introduce":
            return _jobs.introduce(path, registration, setup)
        model = _jobs.read_model(_REQUEST)
        if keep:
            _ = model.path
        target = _jobs.create(registration, setup)
        return (_jobs.check if job == "check" else _jobs.compile_part)(target, model)

    def work() -> list[bytes]:
        watch = Watch(path)
        body = answer()
        # The introduction has told what the target asks for.
        declared = 0 if job == "introduce" else len(setup._reads)
        watch.add_reads(setup)
        return [_jobs.head_of_reply(setup._reads[declared:]), body]

    try:
        if keep:
            os.makedirs(keep, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"atc-{job}-", dir=keep or None)).absolute()
    except OSError as error:
        source = "--target_option=keep" if keep else "TMPDIR"
        return f"{_REFUSED}cannot make a working folder ({error}); name another in {source}"
    try:
        outcome = _supervise(work, folder, timeout)
        if outcome.startswith(_FAILED):
            outcome += _end_of_log(folder) + _remedy(job, folder if keep else None)
        return outcome
    finally:
        if not keep:
            _remove(folder)


def main(job: str, path: str, soc_version: str, timeout: str, keep: str, *options: str) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _stand_in.withdraw()  # A vendor's tools need the real ONNX Runtime.
    setup = Setup(soc_version, dict(pair.split("=", 1) for pair in options), Path.cwd())
    outcome = _run(job, Path(path), setup, float(timeout), "" if job == "introduce" else keep)
    with contextlib.suppress(OSError), open(1, "wb") as console:
        console.write(b"\0" + outcome.replace("\0", " ").encode(errors="backslashreplace"))
    os._exit(0)
