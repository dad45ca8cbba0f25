"""What the cache cannot follow runs in every build, and the console says why."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.caching import build, command, make_project, pass_source
from support.programs import write

UNTRACKABLE = {
    "import time; value = time.time() > 0": "clock (time.time)",
    "import datetime; value = datetime.datetime.now().year > 0": "clock (datetime.now)",
    "import numpy; value = numpy.datetime64('NOW'.lower()) > 0": "native code called time",
    "import concurrent.futures as f, time\n"
    "value = f.ThreadPoolExecutor(1).submit(time.time).result() > 0": "clock (time.time)",
    "import random; value = random.random() < 2": "unseeded randomness",
    "import numpy; value = bool(numpy.random.rand() < 2)": "unseeded randomness",
    "import numpy; value = bool(numpy.random.default_rng().random() < 2)": "unseeded randomness",
    "import numpy; r = numpy.random.RandomState(); value = r.rand() < 2, r.seed(0)": "unseeded",
    "import subprocess; value = subprocess.call('true')": "process",
    "import socket; value = socket.socket().close()": "it ",
    "import platform; value = platform.node() != ''": "the machine",
    "value = os.getpriority(os.PRIO_PROCESS, 0)": "os.getpriority",
    "value = open('log.txt', 'w').close()": "wrote to 'log.txt'",
    "value = graph.save_to_air('log.air')": "it wrote",
    "import scipy.io; value = scipy.io.mmwrite('log.mtx', [[1]])": "log.mtx",
    "value = os.environ['MODE'] = 'a'": "changed the environment",
    "value = sys.stdin.read()": "standard input",
    "value = len(open('/dev/urandom', 'rb').read(1))": "not a regular file",
    "import ctypes; value = ctypes.CDLL(None).abs(-1)": "native code",
}


@pytest.mark.parametrize(("hook", "reason"), UNTRACKABLE.items())
def test_what_cannot_be_tracked_is_uncacheable_and_says_why(hook, reason):
    make_project({"passes/tune.py": pass_source(hook.replace("> 0", "is None"))})
    done = build(input="")
    assert "1 uncacheable (" in done.summary
    assert reason in done.summary
    assert reason in str(done.report)


WRITE = "write = lambda *_, open=open: open('summary.txt', 'w').close()\n"
AT_EXIT = {
    "atexit": "import atexit; atexit.register(write)",
    "finalize": "import weakref; weakref.finalize(sys, write)",
    "destructor": "class Summary: __del__ = write\nkept = Summary()",
    "log_handler": "import logging\nclass Summary(logging.Handler): close = write\n"
    "logging.getLogger().addHandler(Summary())",
    "generator": "def lines(write=write):\n try: yield\n finally: write()\n"
    "kept = lines(); next(kept)",
    "thread": "import threading\n"
    "threading.Thread(target=lambda: write(threading.main_thread().join())).start()",
}


@pytest.mark.parametrize("way", AT_EXIT)
def test_a_file_that_is_written_at_exit_is_written_by_every_build(way):
    make_project({"passes/tune.py": pass_source("value = 1", WRITE + AT_EXIT[way])})
    for _ in range(2):
        assert "uncacheable" in build().summary
        Path("summary.txt").unlink()


def test_an_unknown_native_extension_is_uncacheable():
    make_project({"passes/tune.py": pass_source("value = 1", "import _statistics")})
    build()
    build().assert_all_hits()
    (library,) = Path(sysconfig.get_config_var("DESTSHARED")).glob("_lsprof.*")
    module = "sys.path.insert(0, HERE + '/../lib')\nimport _lsprof"
    make_project({"passes/tune.py": pass_source("value = 1", module)})
    Path("lib").mkdir()
    shutil.copy(library, "lib")
    assert "native extension _lsprof" in build().summary


def test_a_module_that_ran_before_the_tracker_is_uncacheable():
    make_project({"passes/tune.py": pass_source("value = sys.left")})
    write("lib/sitecustomize.py", "import sys; sys.left = open('data.txt').read()")
    seen = set()
    for text in ("1", "2"):
        write("data.txt", text)
        done = build(env={"PYTHONPATH": "lib"})
        assert "sitecustomize" in done.summary
        seen.add(done.om)
    assert len(seen) == 2


def test_an_author_can_opt_out():
    make_project({"passes/tune.py": pass_source("value = 1", arguments=", cacheable=False")})
    build()
    second = build()
    assert second.hooks == ["tune"]
    assert "(tune.py: Tune is registered with cacheable=False)" in second.summary


@pytest.mark.parametrize("program", ["atc", "pyatc"])
def test_a_broken_pipe_kills_nothing(program):
    hook = """
        import subprocess
        value = subprocess.run("true", input=bytes(1 << 20)).returncode
        print("." * (1 << 20))
        """
    make_project({"passes/tune.py": pass_source(hook)})
    with subprocess.Popen(command(program=program), stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert Path("model.om").exists()
