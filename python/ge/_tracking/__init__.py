"""Tells the cache's tracker what plug-ins read from Python, so that the cache is never stale.

What cannot be followed is reported instead, and then nothing is cached. This is no sandbox: it
serves plug-ins that do not try to hide what they read.
"""

import functools
import os
import sys
from typing import Any

from ge import _bridge
from ge._tracking import tracker


def depends_on(path: str | bytes | os.PathLike[str]) -> None:
    """Count a file, or all files in a folder, as read."""
    name = os.fsdecode(path)
    if tracker.watching():
        from ge._tracking import files

        files.read_tree(name)


@functools.cache
def prepare() -> None:
    """What differs from plain Python even with the cache off, so that the cache changes nothing."""
    from ge._tracking import listings, patching, streams

    listings.install()
    streams.install()
    patching.rebind()


def start(anchors: list[_bridge.Anchor]) -> None:
    """Put the watchers in place, and note what Python read before they were."""
    from ge._tracking import environment, files, generators, imports, patching, routes, untrackable

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            files.on_open(*arguments)
        elif event in untrackable.AUDIT_EVENTS:
            tracker.untracked(f"{untrackable.AUDIT_EVENTS[event]} ({event})")

    _bridge.watch_native_calls()
    routes.start(anchors)
    for watcher in (files, imports, environment, generators, untrackable):
        watcher.install()
    patching.rebind()
    sys.addaudithook(audit)
