"""The threads that programs start to run a stream's callbacks."""

import threading
import traceback
from collections.abc import Callable
from typing import Any

_INVALID_PARAM = 100000


class _Thread(threading.Thread):
    def __init__(self, function: Callable[[Any], object], arguments: Any) -> None:
        super().__init__(target=function, args=(arguments,), daemon=True)
        self.stopping = threading.Event()
        self.told = False

    def run(self) -> None:
        try:
            super().run()
        except SystemExit:
            pass
        except BaseException:
            traceback.print_exc()
        # Once it has ended, a later thread may be given its id.
        self.stopping.wait()


_started: dict[int, _Thread] = {}


def start_thread(function: Callable[[Any], object], arguments: Any) -> tuple[int, int]:
    """Calls `function(arguments)` on a new thread. Returns the id that subscribe_report takes."""
    thread = _Thread(function, arguments)
    thread.start()
    assert thread.ident is not None
    _started[thread.ident] = thread
    return thread.ident, 0


def stop_thread(thread_id: int) -> int:
    """Waits for the thread to end. One that goes on waiting for callbacks is ended."""
    thread = _started.pop(thread_id, None)
    if thread is None:
        return _INVALID_PARAM
    thread.stopping.set()
    if thread is not threading.current_thread():
        thread.join()
    return 0


def should_stop_waiting() -> bool:
    """For a thread that has no callback to run. It gets one chance to end in its own way."""
    thread = threading.current_thread()
    if not isinstance(thread, _Thread) or not thread.stopping.is_set():
        return False
    if thread.told:
        raise SystemExit
    thread.told = True
    return True
