"""Each function that a body may call, through an OM and on harsh inputs, against NumPy."""

import numpy as np
import pytest
import scipy.special
from ge.custom_op._body.array import UFUNCS
from numpy.lib.stride_tricks import sliding_window_view
from support.custom_ops import build_body, plain_results

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]

# These are not correctly rounded in NumPy either. All others must give the same bits.
LAST_PLACES = dict.fromkeys(
    """exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan arcsin arccos arctan arctan2 sinh
    cosh tanh arcsinh arccosh arctanh cbrt hypot power erf expit""".split(),  # noqa: SIM905
    8,
)


def harsh(dtype):
    generator = np.random.default_rng(0)
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        numbers = [*range(11), 31, 32, 63, 64, 100, 1000, 10**6, 2**24 + 1, 2**53 + 1, limits.max]
        numbers += [limits.min, limits.max - 1, *(-number for number in numbers)]
        return np.array([x for x in numbers if limits.min <= x <= limits.max], dtype)
    limits = np.finfo(dtype)
    numbers = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 4, 10, 27, 88, 1000, 8192, 1e-7, 1e10, np.pi, np.inf]
    numbers += [limits.max, limits.tiny, limits.smallest_subnormal, 1 - limits.eps, 1 / limits.eps]
    numbers += [*np.exp(generator.uniform(-12, 12, 20))]
    with np.errstate(over="ignore"):
        return np.array([*numbers, *(-np.array(numbers)), np.nan]).astype(dtype)


def every_pair(dtype):
    return [side.ravel() for side in np.meshgrid(harsh(dtype), harsh(dtype))]


def assert_same(name, got, wanted, places=0, floor=0, signed_zeros=True):
    """Within so many last places of the larger of the result and `floor`."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
    same = got == wanted
    if wanted.dtype.kind == "f":
        with np.errstate(all="ignore"):
            unit = np.spacing(np.maximum(abs(wanted), floor) / 2).astype(float) * 2
            same |= np.isfinite(wanted) & (abs(got.astype(float) - wanted) <= places * unit)
        if signed_zeros and not places:
            same &= np.signbit(got) == np.signbit(wanted)
        same |= np.isnan(got) & np.isnan(wanted)
    wrong = np.flatnonzero(~same)[:5]
    assert not len(wrong), (name, wrong, got.ravel()[wrong], wanted.ravel()[wrong])


def run_both(body, x, y):
    results = build_body(body, x, y).run({"x": x, "y": y})
    return [*zip(results, plain_results(body, x, y), strict=True)]


def ufuncs_for(dtype):
    """Without those that NumPy does not define for the type, or for some of its values."""
    for name in sorted(UFUNCS.keys() - {"matmul"}):
        ufunc = getattr(np, name, None) or getattr(scipy.special, name)
        try:
            ufunc.resolve_dtypes((np.dtype(dtype),) * ufunc.nin + (None,))
        except TypeError:
            continue
        if dtype in FLOATS or not (name == "reciprocal" or (name == "power" and dtype[0] == "i")):
            yield ufunc


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "bool"])
def test_every_ufunc(dtype):
    ufuncs = [*ufuncs_for(dtype)]
    x, y = every_pair(dtype)
    pairs = run_both(lambda x, y: [f(*(x, y)[: f.nin]) for f in ufuncs], x, y)
    for ufunc, (got, wanted) in zip(ufuncs, pairs, strict=True):
        name, floor = ufunc.__name__, 0
        if name == "logaddexp":  # A sum, which may cancel.
            floor = 1
        if name in ("expit", "erf"):  # Results below the least normal float may be 0.
            floor = np.finfo(wanted.dtype).tiny / np.finfo(wanted.dtype).eps
        either_zero = name in ("maximum", "minimum", "fmax", "fmin")
        assert_same(name, got, wanted, LAST_PLACES.get(name, 0), floor, not either_zero)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_results_are_exact(dtype):
    limits = np.finfo(dtype)
    twos = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    tens = np.arange(11 if dtype == "float32" else 23)
    roots = np.arange(-250, 251)
    x = np.concatenate([2.0**twos, [10**n * 1.0 for n in tens.tolist()], roots**3]).astype(dtype)
    y = np.concatenate([twos, tens, roots]).astype(dtype)

    def body(x, y):
        return np.log2(x), np.exp2(y), np.log10(x), 10**y, np.cbrt(x), y**3, np.hypot(3 * y, 4 * y)

    results = [got for got, _ in run_both(body, x, y)]
    parts = np.split(np.arange(len(x)), np.cumsum([len(twos), len(tens)]))
    for part, inverse, power in zip(parts, results[::2], results[1::2], strict=False):
        np.testing.assert_array_equal(inverse[part], y[part])
        np.testing.assert_array_equal(power[part], x[part])
    np.testing.assert_array_equal(results[-1], 5 * abs(y))


def elementwise(x, y):
    return (
        np.where(x > y, x, 3),
        np.clip(x, 1, 100),
        np.clip(x, -1000, 100_000),
        np.round(x),
        np.round(x, 2),
        np.around(x, -1),
        np.nan_to_num(x, nan=2, posinf=np.float64(5)),
        x.astype(bool),
        x.astype(np.float32),
        x < 300,
        x != -1 if x.dtype != np.uint64 else x != 1,
        x**2,
        x**0.5,
        np.power(x, 0.5) > 1,
        (x > y) ** 2,
        x // 3,
        x % 7,
        (x + 100) - 100,
        x * y + x,
        np.real(x) + x.imag + x.conj(),
    )


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_other_elementwise_functions(dtype):
    x, y = every_pair(dtype)
    if dtype in INTEGERS:  # Rounding the ends of the range up would leave it.
        x = x // 2
    for i, (got, wanted) in enumerate(run_both(elementwise, x, y)):
        assert_same(i, got, wanted)


def selections(x, y):
    return (
        *(f(x, axis) for f in (np.max, np.min, np.argmax, np.argmin) for axis in (None, 0, 1)),
        *(f(x, 1) for f in (np.any, np.all, np.count_nonzero)),
        np.diff(x),
        np.outer(x[0], y[1]),
        np.tril(x),
        np.pad(x, 70, "reflect"),
        np.pad(x[:1], 3, "wrap"),
        np.roll(x, 1000, 1),
        np.take_along_axis(x, -1 - x.argmax(1, keepdims=True), 1),
        sliding_window_view(x[::-1], (3, 2))[1::2, ::-3],
        sliding_window_view(x + y, (2, 3), (1, 1)),
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint64"])
def test_functions_that_select(dtype):
    x, y = np.random.default_rng(1).choice(harsh(dtype), (2, 9, 21))
    for i, (got, wanted) in enumerate(run_both(selections, x, y)):
        assert_same(i, got, wanted, signed_zeros=False)


def sums(x, y):
    return (
        x.sum(1),
        x.mean(1),
        x.var(1),
        x.std(1, ddof=1),
        x.mean(1, dtype=np.float64),
        x.mean(1, dtype=np.int64),
        np.linalg.norm(x, axis=1),
        np.linalg.norm(x[:, :50]),
        np.cumsum(x[:, :50], 1),
        np.prod(x[:, :3], 1),
        x[:, :99] @ y[:, :99].T,
        np.einsum("ij,ij->i", x[:, :99], y[:, :99]),
    )


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint8", "int64"])
def test_sums_over_more_terms_than_a_narrow_type_counts(dtype):
    # Whole numbers, so that the order of the terms hardly matters.
    x, y = (np.random.default_rng(2).random((2, 3, 70_000)) * 1.3).astype(int).astype(dtype)
    if dtype == "int64":
        x += 1_700_000_000
    for i, (got, wanted) in enumerate(run_both(sums, x, y)):
        # A float64 sum takes its terms one by one, and so rounds a total for each.
        assert_same(i, got, wanted, {2: 1, 4: 64}.get(wanted.itemsize, x.shape[1]))


def ranges(x, y):
    n = len(x)
    return (
        np.arange(0.25, n, 0.3),
        np.arange(0, n, 0.1),
        np.arange(n, dtype=np.float32),
        np.arange(1, n, 0.7, dtype=np.float32),
        np.arange(n, dtype=np.float16),
        np.arange(n, dtype=np.uint8),
        np.arange(0, n, 1.5, dtype=int),
        np.linspace(0, 1, n),
        np.linspace(0.1, n, n, endpoint=False),
        np.linspace(-3, n, 50),
        np.linspace(x[0], y[0], n),
        np.linspace(-7, 1000, n, dtype=np.int32),
        np.full(2, n * 0.7),
        np.full(2, n / 3 + 1),
        np.full(2, n**-1),
    )


def test_ranges_round_as_numpy_does():
    x, y = np.random.default_rng(3).random((2, 2500), np.float32)
    model = build_body(ranges, x, y)
    for n in (1, 2, 50, 90, 2500):
        pairs = zip(
            model.run({"x": x[:n], "y": y[:n]}), plain_results(ranges, x[:n], y[:n]), strict=True
        )
        for i, (got, wanted) in enumerate(pairs):
            assert_same((n, i), got, wanted)


def spectra(x, y):
    spectrum, z = np.fft.rfft(x), x + 1j * y
    masked = spectrum.copy()
    masked[:, 2:] *= 0.5 - 2j
    masked.imag[0] = 0
    complex_results = (
        spectrum,
        np.fft.fft(x, 12, axis=0),
        np.fft.fft(z, norm="ortho"),
        np.fft.ifft(z, 7, norm="forward"),
        np.fft.rfft(x, 300),
        masked,
        spectrum * np.fft.rfft(y).conj() / (spectrum + 100),
        np.exp(1j * x) ** 2,
        np.where(x > 0, z, 1j).T[::2].sum(0),
        np.concatenate([z, -x]) @ z.T,
    )
    return (
        *(part for result in complex_results for part in (result.real, np.imag(result))),
        abs(spectrum) ** 2,
        np.angle(z),
        np.fft.irfft(spectrum, x.shape[1]),
        np.fft.irfft(z, norm="ortho"),
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fourier_transforms(dtype):
    x, y = np.random.default_rng(4).standard_normal((2, 3, 401)).astype(dtype)
    model = build_body(spectra, x, y)
    for n in (2, 16, 401):
        a, b = x[:, :n].copy(), y[:, :n].copy()
        pairs = zip(model.run({"x": a, "y": b}), plain_results(spectra, a, b), strict=True)
        for i, (got, wanted) in enumerate(pairs):
            assert_same((n, i), got, wanted, 200, floor=max(abs(wanted).max(), 1))
