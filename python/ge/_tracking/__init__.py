"""Watches what plug-ins really read, so that the cache is never stale.

The compiler calls `start` once, and `begin` and `end` round each import and callback. What cannot
be watched is reported instead, and then nothing is cached. This is no sandbox: it serves plug-ins
that do not try to hide what they read.
"""

import os

from ge._tracking import ledger
from ge._tracking.source import compile_from_source

__all__ = [
    "begin",
    "compile_from_source",
    "depends_on",
    "end",
    "share",
    "sort_listings",
    "start",
    "uncacheable",
]


def depends_on(path: str | bytes | os.PathLike[str]) -> None:
    """Count a file, or all files in a folder, as read by the running callback."""
    name = os.fsdecode(path)
    if ledger.scopes:
        from ge._tracking import files

        files.read_tree(name)


def uncacheable(reason: str) -> None:
    """Keep the running callback, and so its group, out of the cache."""
    ledger.untracked(reason)


def share(name: str) -> None:
    """Cache all plug-ins that name this as one group."""
    if ledger.scopes:
        ledger.scopes[-1].add_once("shares", name)


def sort_listings() -> None:
    """For a build with the cache off, whose plug-ins must see what they would with it on."""
    from ge._tracking import listings

    listings.install()


def start(*anchors: bytes) -> list[bytes]:
    """Start watching, given labels and folders in turn. Returns rows as `end` does."""
    from ge._tracking import session

    texts = [os.fsdecode(anchor) for anchor in anchors]
    return session.start(dict(zip(texts[::2], texts[1::2], strict=True)))


def begin(plugin: bytes, anchor: bytes, phase: bytes, output: bytes) -> None:
    """Charge what happens to `plugin`. `phase` is import or hook, `output` is shown or muted."""
    ledger.begin(
        os.fsdecode(plugin), anchor.decode(), in_hook=phase == b"hook", muted=output == b"muted"
    )


def end() -> list[bytes]:
    """What the innermost scope did, as the rows that compiler/caching/tracker.cc reads."""
    from ge._tracking import session

    return session.end()
