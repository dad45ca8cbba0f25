"""Words a plug-in's exception for the console."""

import traceback
from types import TracebackType

from ge._frames import OUR_FILES
from ge.error import GeError


def _hide_our_frames(report: traceback.TracebackException) -> None:
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(OUR_FILES)]
    for earlier in (report.__cause__, report.__context__):
        if earlier is not None:
            _hide_our_frames(earlier)


def describe(failure: BaseException, trace: TracebackType | None) -> bytes:
    report = traceback.TracebackException(type(failure), failure, trace)
    _hide_our_frames(report)
    # With no frame of the user's, a GeError is the compiler's own message on its way back out.
    ours = isinstance(failure, GeError) and not report.stack
    text = str(failure) if ours else "".join(report.format()).rstrip()
    return text.encode(errors="backslashreplace")
