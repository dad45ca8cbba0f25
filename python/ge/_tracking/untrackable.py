"""Notices what no manifest can hold: the clock, the host, other programs and side effects."""

import os
import sys
import time
from types import FrameType, ModuleType
from typing import Any

from ge._tracking import ledger, patching
from ge._tracking.origins import Origin, caller_frame, origin_of_frame, standard_module_of
from ge._tracking.patching import Function

CHANCE = "it used unseeded randomness"
_CLOCK = "it read the clock"
_HOST = "it asked about the machine, the user or the process"
_PROCESS = "it started a process"
_NETWORK = "it used the network"

_DEEDS = {
    _PROCESS: "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn os.spawn",
    _NETWORK: "socket.__new__ socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr "
    "socket.getnameinfo socket.connect socket.sendto",
    _HOST: "socket.gethostname os.getxattr os.listxattr",
    "it called native code": "ctypes.dlopen ctypes.dlsym ctypes.call_function",
    "it opened a database": "sqlite3.connect",
    "it changed the environment": "os.putenv os.unsetenv os.chdir",
    "it changed a file": "os.mkdir os.remove os.rename os.rmdir os.link os.symlink os.chmod "
    "os.chown os.truncate os.utime os.setxattr os.removexattr",
    "it read standard input": "builtins.input builtins.breakpoint",
    "it reached outside the process": "os.kill os.killpg syslog.syslog",
}
# The reason for each audit event.
AUDIT_EVENTS = {
    event: f"{deed} ({event})" for deed, names in _DEEDS.items() for event in names.split()
}

_CLOCKS = "time monotonic perf_counter process_time thread_time clock_gettime"
_CALENDARS = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
_HOST_QUESTIONS = (
    "uname cpu_count sched_getaffinity getloadavg getpid getppid getuid geteuid getgid getegid "
    "getgroups getlogin statvfs fstatvfs get_terminal_size sysconf"
)
# They stamp log records and time waits, and no result follows from that.
_EXCUSED_MODULES = ("logging", "threading", "queue", "concurrent")


def _is_excused(caller: FrameType) -> bool:
    module = standard_module_of(caller)
    # The Python build, which is in every key, implies the system and the architecture.
    implied = module == "platform" and caller.f_code.co_name in ("uname", "system", "machine")
    return implied or module in _EXCUSED_MODULES or origin_of_frame(caller) is Origin.OWN


def _flag(module: ModuleType, name: str, deed: str, *, most_arguments: int = sys.maxsize) -> None:
    """A call is reported, unless it has more arguments than that, such as the time to format."""
    reason = f"{deed} ({module.__name__}.{name})"

    def wrap(original: Function) -> Function:
        def watcher(*arguments: Any, **options: Any) -> Any:
            if (
                ledger.watching_plugin()
                and sum(argument is not None for argument in arguments) <= most_arguments
                and not _is_excused(caller_frame())
            ):
                ledger.untracked(reason)
            return original(*arguments, **options)

        return watcher

    patching.replace(module, name, wrap)


def _flag_when_imported(module_name: str, names: str, deed: str) -> None:
    def patch(module: ModuleType) -> None:
        for name in names.split():
            _flag(module, name, deed)

    patching.when_imported(module_name, patch)


def _flag_now(datetime: type, name: str) -> None:
    original = vars(datetime)[name]

    def watcher(cls: type, *arguments: Any, **options: Any) -> Any:
        ledger.untracked(f"{_CLOCK} ({datetime.__name__}.{name})")
        return original(cls, *arguments, **options)

    patching.replace_in_builtin_type(datetime, name, classmethod(watcher))


def _patch_datetime(module: ModuleType) -> None:
    _flag_now(module.datetime, "now")
    _flag_now(module.datetime, "utcnow")
    _flag_now(module.date, "today")


def install() -> None:
    for name in _CLOCKS.split():
        _flag(time, name, _CLOCK)
        _flag(time, name + "_ns", _CLOCK)
    for name, most_arguments in _CALENDARS.items():
        _flag(time, name, _CLOCK, most_arguments=most_arguments)
    _flag(os, "times", _CLOCK)
    patching.when_imported("_datetime", _patch_datetime)
    for name in _HOST_QUESTIONS.split():
        _flag(os, name, _HOST)
    _flag(os, "urandom", CHANCE)
    _flag(os, "getrandom", CHANCE)
    _flag_when_imported("platform", "uname", _HOST)  # It keeps the answer of os.uname.
    _flag_when_imported("pwd", "getpwuid getpwnam getpwall", _HOST)
    _flag_when_imported("grp", "getgrgid getgrnam getgrall", _HOST)
    _flag_when_imported("resource", "getrusage getrlimit", _HOST)
    _flag_when_imported("_uuid", "generate_time_safe", _CLOCK)
    _flag_when_imported("_posixsubprocess", "fork_exec", _PROCESS)
