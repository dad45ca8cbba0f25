"""The local store under strain. CACHE_TRIALS=200 gives the long form of the random tests."""

import os
import random
import resource
import signal
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL

import pytest
from support.caching import build, command, machine, make_project, pass_source
from support.programs import BIN, atc, run, write

TRIALS = int(os.environ.get("CACHE_TRIALS", "8"))
FOLDER = Path(".cache/atc")
STORE = FOLDER / "entries.mdb"


@pytest.fixture(autouse=True)
def project(isolated):
    make_project({"passes/tune.py": pass_source("value = os.environ.get('MODE')")})


def can_run(*words):
    return subprocess.run([*words, "true"], capture_output=True, check=False).returncode == 0


def uncached(mode=""):
    return build("--cache_mode=off", env={"MODE": mode}).om


def test_sixteen_builds_at_once_some_with_equal_process_ids():
    container = ["unshare", "--pid", "--fork"] if can_run("unshare", "--pid", "--fork") else []
    expected = [uncached(mode) for mode in range(4)]

    def compile_one(i):
        words = (container if i % 2 else []) + command(output=f"out{i}")
        assert "Warning" not in run(*words, env={"MODE": i % 4})
        assert Path(f"out{i}.om").read_bytes() == expected[i % 4]

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(compile_one, range(16)))
    for mode in range(4):
        assert build(env={"MODE": mode}).assert_all_hits().om == expected[mode]


def kill_while_it_stores(process, chance):
    """The store is written last and briefly, so a random time would seldom fall there."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    written = STORE.stat().st_mtime_ns
    while process.poll() is None and STORE.stat().st_mtime_ns == written:
        if Path("killed.om").exists() and children.read_text():
            break
    time.sleep(chance.uniform(0, 0.001))


def test_builds_killed_at_random_moments_leave_a_good_store():
    chance = random.Random(1)
    start = time.monotonic()
    expected = build(env={"MODE": ""}).om
    duration = time.monotonic() - start
    for trial in range(TRIALS):
        if trial % 50 == 49:  # A key keeps its newest 128 entries, and a trial adds up to two.
            build("--cache_mode=refresh", env={"MODE": ""})
        Path("killed.om").unlink(missing_ok=True)
        env = os.environ | {"MODE": str(trial)}
        with subprocess.Popen(
            command(output="killed"),
            env=env,
            start_new_session=True,
            stdout=DEVNULL,
            stderr=DEVNULL,
        ) as process:
            if trial % 2:
                kill_while_it_stores(process, chance)
            else:
                time.sleep(chance.uniform(0, duration))
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        assert build(env={"MODE": ""}).assert_all_hits().om == expected
        if trial % 4 == 1:
            after = build(env={"MODE": trial})
            assert (after.om, after.warnings) == (uncached(trial), [])


def test_flipped_bytes_give_the_right_om_and_the_next_build_repairs_the_store():
    chance = random.Random(2)
    for mode in ("a", "b", ""):
        expected = build(env={"MODE": mode}).om
    intact = {path: path.read_bytes() for path in FOLDER.iterdir()}
    for trial in range(TRIALS):
        for path, content in intact.items():
            damaged = bytearray(content)
            for _ in range(16):
                page = chance.randrange(0, len(damaged), 4096)
                at = page + chance.randrange(24 if trial % 2 else 4096)
                damaged[at % len(damaged)] ^= chance.randrange(1, 256)
            path.write_bytes(damaged)
        first = build(env={"MODE": ""})
        assert first.om == expected
        assert len(first.warnings) <= 1
        assert build(env={"MODE": ""}).assert_all_hits().om == expected


@pytest.mark.parametrize("share", [0.001, 0.5])
def test_a_truncated_store_is_repaired(share):
    expected = build().om
    os.truncate(STORE, int(STORE.stat().st_size * share))
    repairing = build()
    assert repairing.om == expected
    assert ["damaged" in warning for warning in repairing.warnings] == [True]
    build().assert_all_hits()


def test_a_store_that_cannot_grow_costs_a_warning():
    expected = uncached()
    limit = (16384, 16384)
    full = build(
        env={"MODE": ""}, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert (full.om, len(full.warnings)) == (expected, 1)
    assert build(env={"MODE": ""}).om == expected
    build(env={"MODE": ""}).assert_all_hits()


# For strace. Each stands for a machine that is short of something while the store is healthy.
SHORTAGES = [
    "mmap:error=ENOMEM",
    "openat:error=ENFILE",
    "pread64:error=EIO",
    "newfstatat:error=ENOMEM",
    "pwrite64,writev:error=ENOMEM",
    "pwrite64,writev:retval=1",
    "pwrite64,writev:signal=KILL",
    "pwrite64,writev:signal=SEGV",
    "truncate:signal=KILL:when=2",
]


def test_no_shortage_costs_the_store_an_entry():
    build("--cache_dir=other", env={"MODE": "new"})
    atc("cache", "export", "bundle", "--cache_dir=other")
    build(env={"MODE": "old"})
    intact = STORE.read_bytes()
    store = STORE.absolute()
    for shortage in SHORTAGES:
        STORE.write_bytes(intact)
        strace = ["strace", "-f", "-o", "trace", "-P", store, "-P", f"{store}.next"]
        words = [*strace, f"--inject={shortage}", BIN / "atc", "cache", "import", "bundle"]
        assert "damaged" not in run(*words, status=255), shortage
        assert build(env={"MODE": "old"}).assert_all_hits().warnings == [], shortage


def test_a_write_needs_little_address_space():
    for number in range(30):
        write(f"passes/p{number}.py", pass_source("value = 1", name=f"Pass{number}"))
    limit = (1 << 30, 1 << 30)
    limited = {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, limit),
        "env": {"OPENBLAS_NUM_THREADS": 1},
    }
    assert build(**limited).warnings == []
    build(**limited).assert_all_hits()


def test_a_full_disk_costs_a_warning():
    if not can_run("unshare", "--mount"):
        pytest.skip("mounting a small disk needs the right to make a mount namespace")
    Path("disk").mkdir()
    script = """mount -t tmpfs -o size=16k none disk && "$@" && cp model.om full.om &&
        mount -o remount,size=4m disk && "$@" && "$@" """
    output = run("unshare", "--mount", "sh", "-c", script, "sh", *command("--cache_dir=disk"))
    assert output.count("Warning: the local cache failed") == 1
    assert "0 misses" in output.rpartition("Cache:")[2]
    assert Path("full.om").read_bytes() == build("--cache_mode=off").om


def test_a_read_only_folder_serves_hits_and_a_miss_costs_a_warning():
    # Root may write anywhere, unless it gives that up.
    under = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if not can_run(*under):
        pytest.skip("this root cannot give up its right to write anywhere")
    build()
    for path in [*FOLDER.iterdir(), FOLDER]:
        path.chmod(0o500)
    before = STORE.read_bytes()
    assert build(under=under).assert_all_hits().warnings == []
    missed = build(under=under, env={"MODE": "new"})
    assert (missed.om, len(missed.warnings)) == (uncached("new"), 1)
    assert STORE.read_bytes() == before
    FOLDER.chmod(0o700)


NFS_SHIM = """
    #define _GNU_SOURCE
    #include <string.h>
    #include <sys/syscall.h>
    #include <sys/vfs.h>
    #include <unistd.h>
    int statfs(const char* path, struct statfs* status) {
      int result = syscall(SYS_statfs, path, status);
      if (result == 0 && strstr(path, "/mounted")) status->f_type = 0x6969;
      return result;
    }
    """


def test_the_store_of_a_home_on_a_network_file_system_lives_on_this_machine():
    run("cc", "-shared", "-fPIC", "-o", "nfs.so", write("nfs.c", NFS_SHIM))
    for name in ("mounted", "scratch"):
        Path(name).mkdir()
    env = machine("mounted")
    env |= {"LD_PRELOAD": Path("nfs.so").absolute(), "TMPDIR": Path("scratch").absolute()}
    build(env=env)
    build(env=env).assert_all_hits()
    assert not list(Path("mounted").rglob("*.mdb"))
    (store,) = Path("scratch").rglob("*.mdb")
    assert str(store.parent) in atc("cache", "stats", env=env)


def test_the_store_is_private_and_holds_no_secret():
    secret = "q7Zp-3vKx9-Lm2Wd8"
    write("passes/tune.py", pass_source("value = os.environ['TOKEN']; print('using', value)"))
    build(env={"TOKEN": secret}, umask=0)
    assert f"using {secret}" in build(env={"TOKEN": secret}).assert_all_hits().output
    assert stat.S_IMODE(FOLDER.stat().st_mode) == 0o700
    for path in FOLDER.iterdir():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert secret.encode() not in path.read_bytes()
    other = build(env={"TOKEN": "another"})
    assert secret not in other.output
    assert "environment variable TOKEN changed" in other.summary


def test_the_store_keeps_to_its_limit():
    filler = "value = os.environ['MODE']; print(random.Random(value).randbytes(40000).hex())"
    write("passes/tune.py", pass_source(filler, "import random"))
    for mode in range(6):
        build("--cache_max_size=256K", f"--input_shape=x:{mode + 1},4", env={"MODE": mode})
        assert STORE.stat().st_size <= 256 << 10


def test_stats_and_clear():
    assert "Hits:           0" in atc("cache", "stats")
    mine = write(FOLDER / "usage", "not the cache's")
    build()
    build()
    stats = atc("cache", "stats", "--cache_dir", FOLDER, env={"XDG_CACHE_HOME": "/nowhere"})
    assert "Hits:           2\nMisses:         2" in stats
    atc("cache", "clear")
    assert os.listdir(FOLDER) == ["usage"]
    assert mine.read_text() == "not the cache's"
    assert build().hooks == ["tune"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cache"], "needs a command"),
        (["cache", "purge"], "no command 'purge'"),
        (["cache", "export"], "takes one name"),
        (["cache", "stats", "--model=x"], "no flag --model"),
        (["cache", "import", "model.onnx"], "is not a cache bundle"),
        ([*command()[1:], "--cache_mode=maybe"], "use on, off, readonly or refresh"),
        ([*command()[1:], "--cache_trust_key=model.onnx"], "not a public Ed25519 key"),
        ([*command()[1:], "--remote_cache=ftp://me:pw@127.0.0.1/x"], "is 'ftp://127.0.0.1/x'"),
        ([*command()[1:], "--remote_cache=s3://key:se/cret@b"], "is 's3://b'"),
    ],
)
def test_bad_arguments_are_explained(words, message):
    assert message in atc(*words, status=255)
