"""Drives the engines' processes."""

import json
import os
import signal
import subprocess
import sys
import time

import engines


class Worker:
    """An engine's Session. Between calls its process is stopped, with all its spinning threads."""

    def __init__(self, engine):
        self.engine = engine
        self.process = subprocess.Popen(
            [sys.executable, engines.__file__, engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def call(self, method, *arguments):
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([method, *arguments], default=str), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.engine} failed to {method}: {arguments}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(answer)


def run_to_end(command, folder):
    """Returns the seconds and the peak bytes of a whole process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024
