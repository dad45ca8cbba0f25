"""Notices what no manifest can hold: the clock, the host, other programs and side effects."""

import functools
from types import BuiltinFunctionType, ModuleType
from typing import Any

from ge._tracking import files, patching, tracker
from ge._tracking.origins import Origin, callers, origin_of_frame, standard_module_of

CHANCE = "it used unseeded randomness"
_CLOCK = "it read the clock"
_PROCESS = "it started a process"
_OUTSIDE = "it asked about the machine, or changed it"
_EXIT = "it left work for when Python exits"

AUDIT_EVENTS = {
    event: action
    for action, events in {
        _PROCESS: "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn",
        "it used the network": "socket.__new__ socket.getaddrinfo socket.gethostbyname "
        "socket.gethostbyaddr socket.getnameinfo socket.gethostname socket.getservbyname",
        "it called native code": "ctypes.dlopen ctypes.dlsym ctypes.call_function",
        "it opened a database": "sqlite3.connect",
        "it read standard input": "builtins.input builtins.breakpoint",
    }.items()
    for event in events.split()
}

# Every function of these modules is reported, but for those that are named with them.
_DISTRUSTED = {
    "posix": (
        *files.WATCHED,
        *("fspath", "strerror", "close", "dup", "lseek", "get_inheritable", "register_at_fork"),
        *("major", "minor", "makedev", "sched_yield", "_path_normpath", "_path_splitroot_ex"),
    ),
    "time": ("sleep", "mktime", "strptime", "get_clock_info"),
    **dict.fromkeys(("pwd", "grp", "spwd", "nis", "resource", "fcntl", "termios", "syslog"), ()),
    **dict.fromkeys(("readline", "_curses", "_tkinter", "_dbm", "_gdbm", "_uuid"), ()),
    **dict.fromkeys(("_posixsubprocess", "_posixshmem", "_multiprocessing"), ()),
}
_DEEDS = {
    "time": _CLOCK,
    "posix.times": _CLOCK,
    "posix.urandom": CHANCE,
    "posix.getrandom": CHANCE,
    "posix.putenv": "it changed the environment",
    "_posixsubprocess": _PROCESS,
}
# They read the clock only if they are given no time, after so many other arguments.
_CALENDARS = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
# They stamp log records, time waits, size pools and wrap help, and no result follows from that.
_EXCUSED_MODULES = ("logging", "threading", "queue", "concurrent", "argparse")


def _is_excused() -> bool:
    # Pools count the cores, and argparse measures the terminal, through these modules.
    caller = next((f for f in callers() if standard_module_of(f) not in ("os", "shutil")), None)
    if caller is None:
        return False
    module, function = standard_module_of(caller).partition(".")[0], caller.f_code.co_name
    # The Python build, which is in every key, implies the system and the architecture.
    implied = module == "platform" and function in ("uname", "system", "machine")
    # A thread's `run` calls whatever it was given.
    is_routine = module in _EXCUSED_MODULES and function != "run"
    return implied or is_routine or origin_of_frame(caller) is Origin.OWN


def _report(reason: str, most_arguments: int | None, *arguments: Any, **_: Any) -> None:
    is_harmless = most_arguments is not None and any(
        argument is not None for argument in arguments[most_arguments:]
    )
    if tracker.watching_plugin() and not is_harmless and not _is_excused():
        tracker.untracked(reason)


def _flag(name: str, action: str, module: ModuleType) -> None:
    reason = f"{action} ({module.__name__.replace('posix', 'os')}.{name})"
    patching.before(module, name, functools.partial(_report, reason, _CALENDARS.get(name)))


def _flag_all(module: ModuleType) -> None:
    for name, value in list(vars(module).items()):
        if isinstance(value, BuiltinFunctionType) and name not in _DISTRUSTED[module.__name__]:
            usual = _DEEDS.get(module.__name__, _OUTSIDE)
            _flag(name, _DEEDS.get(f"{module.__name__}.{name}", usual), module)


def _flag_method(owner: type, name: str, action: str) -> None:
    reason = f"{action} ({owner.__name__}.{name})"
    patching.before_method(owner, name, functools.partial(_report, reason, None))


def _patch_datetime(module: ModuleType) -> None:
    _flag_method(module.datetime, "now", _CLOCK)
    _flag_method(module.datetime, "utcnow", _CLOCK)
    _flag_method(module.date, "today", _CLOCK)


def install() -> None:
    for name in _DISTRUSTED:
        patching.when_imported(name, _flag_all)
    for module, name, action in (
        ("platform", "uname", _OUTSIDE),  # It keeps the answer of os.uname.
        ("_ssl", "RAND_bytes", CHANCE),
        ("atexit", "register", _EXIT),
        ("threading", "_register_atexit", _EXIT),
    ):
        patching.when_imported(module, functools.partial(_flag, name, action))
    patching.when_imported(
        "weakref", lambda module: _flag_method(module.finalize, "__init__", _EXIT)
    )
    patching.when_imported("_datetime", _patch_datetime)
