"""How far results lie from a reference's. A wrong shape or a stray NaN passes no tolerance."""

import numpy as np

TOLERANCE = 1e-4  # Of the range of the reference's output.
# A value that rounds the other way is a whole step off, and changes all that follows it.
INT8_TOLERANCE = 5e-2


def error_of(actual, expected, unit=None):
    """The greatest difference, as a share of `unit`, which by default is the expected range."""
    if actual.shape != expected.shape:
        return np.inf
    actual, expected = actual.astype(float), expected.astype(float)
    if unit is None:
        unit = np.ptp(expected) or np.abs(expected).max()
    differences = np.abs(actual - expected)
    with np.errstate(divide="ignore"):
        return float(np.max(differences / np.where(differences == 0, 1, unit), initial=0))


def strict_error_of(actual, expected, measure=error_of):
    """The types must be equal too, and so must all that is no float."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf
    if expected.dtype.kind != "f":
        return 0 if np.array_equal(actual, expected) else np.inf
    return measure(actual, expected)


def error_of_each(actual, expected):
    """As a share of each element, or of 1. Infinities and NaN must lie in the same places."""
    differ = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    error = error_of(actual[differ], expected[differ], np.fmax(np.abs(expected[differ]), 1))
    return np.inf if np.isnan(error) else error


def greatest_error(actual, expected, measure=error_of):
    """Over two lists of outputs."""
    return float(np.max([measure(*pair) for pair in zip(actual, expected, strict=True)]))


def greatest_strict_error(actual, expected):
    return greatest_error(actual, expected, strict_error_of)
