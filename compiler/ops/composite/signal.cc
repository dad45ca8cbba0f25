// Fourier transforms, as matrix products, and the windows and filters that go with them.
#include <numbers>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

constexpr int64_t kLargestRadix = 32;
// Up to this length one matrix product beats splitting the transform, if enough rows share the
// making of its matrix.
constexpr int64_t kLongestDirect = 256;

struct Complex {
  Array real;
  Array imaginary;  // Absent for zeros.

  template <class Function>
  Complex Each(Function function) const {
    return {function(real), imaginary ? function(imaginary) : Array()};
  }
  Complex Conjugate() const { return {real, imaginary ? -imaginary : Array()}; }
  Expr length() const { return real.dim(-1); }
};

Array Times(Array a, Array b) { return a * b; }

Complex Multiply(const Complex& a, const Complex& b, Array (*times)(Array, Array) = Times) {
  if (!a.imaginary) return {times(a.real, b.real), times(a.real, b.imaginary)};
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}

// exp(-2 pi i * turns / period). Reducing the integers first keeps the angles exact.
Complex Roots(Array turns, Expr period, DataType dtype) {
  const Array angle =
      Iota(turns.op(), period, DataType::kDouble) * (-2 * std::numbers::pi) / period;
  const Array index = turns % Max(period, 1);
  return {Cos(angle).As(dtype).Gather(0, index), Sin(angle).As(dtype).Gather(0, index)};
}

Complex RootTable(Expansion& op, Expr rows, Expr columns, Expr period, DataType dtype) {
  return Roots(Iota(op, rows).Unsqueeze(1) * Iota(op, columns), period, dtype);
}

// All transforms are forward, and along the last axis.
using Transform = Complex (*)(const Complex&);

Complex Direct(const Complex& x) {
  const Expr n = x.length();
  return Multiply(x, RootTable(x.real.op(), n, n, n, x.real.dtype()), MatMul);
}

// Cooley and Tukey's step, for a length of `radix` times `rest`.
Complex Factored(const Complex& x, Expr radix, Expr rest, Transform of_rest) {
  const auto turned = [](Array a) { return a.Transposed(); };
  const Complex columns =
      Direct(x.Each([&](Array a) { return a.SplitAxis(-1, {radix, rest}); }).Each(turned));
  const Complex twiddled =
      Multiply(columns, RootTable(x.real.op(), rest, radix, radix * rest, x.real.dtype()));
  return of_rest(twiddled.Each(turned)).Each(turned).Each([](Array a) {
    return a.MergeAxes(a.rank() - 2, a.rank());
  });
}

// Bluestein's: any length becomes a convolution, which we take at a square length.
Complex Chirped(const Complex& x) {
  Expansion& op = x.real.op();
  const Expr n = x.length();
  const Expr side = Max(Ceil(Sqrt(Scalar(op, DataType::kDouble, 2 * n))).ReadInt(), 1);
  const Expr m = side * side;
  const auto transform = [&](const Complex& a) { return Factored(a, side, side, Direct); };
  const auto chirp = [&](Array k) { return Roots(k * k, 2 * n, x.real.dtype()); };
  const Array around = Iota(op, m);
  const Complex signal =
      Multiply(x, chirp(Iota(op, n))).Each([&](Array a) { return a.Pad(-1, 0, m - n, 0); });
  const Complex spectrum =
      Multiply(transform(signal), transform(chirp(Minimum(around, m - around)).Conjugate()));
  const Complex convolved = transform(spectrum.Conjugate()).Conjugate().Each([&](Array a) {
    return a.Slice(-1, 0, n) / m;
  });
  return Multiply(convolved, chirp(Iota(op, n)));
}

Complex Fourier(const Complex& x) {
  const std::optional<int64_t> n = x.length().constant();
  const bool is_short = n && *n <= kLongestDirect;
  if (is_short && (*n <= kLargestRadix || x.real.count().bounds().max >= *n * *n / 2))
    return Direct(x);
  for (int64_t radix = kLargestRadix; n && radix > 1; --radix) {
    if (*n % radix == 0) return Factored(x, radix, *n / radix, Fourier);
  }
  return is_short ? Direct(x) : Chirped(x);
}

Complex FromLastAxis(Array x) {
  const int64_t parts = x.fixed_dim(-1);
  if (parts != 1 && parts != 2)
    x.op().Fail(Code::kShapeMismatch, "its last axis must have size 1, or 2 for complex numbers");
  return {x.At(-1, 0), parts == 2 ? x.At(-1, 1) : Array()};
}

// The whole spectrum of a real signal of that length, from its first half.
Complex Mirrored(const Complex& half, Expr length) {
  const Array index = Iota(half.real.op(), length);
  const Array upper = index > FloorDiv(length, 2);
  const Complex full = half.Each([&](Array a) {
    return a.Pad(-1, 0, FloorDiv(length, 2) + 1 - a.dim(-1), 0)
        .Gather(-1, Where(upper, length - index, index));
  });
  return {full.real, full.imaginary ? Where(upper, -full.imaginary, full.imaginary) : Array()};
}

// The first and middle bins of a real signal are real. The frameworks give them an imaginary +0, so
// the phase of a negative one is +pi. An exported atan2 cannot see a zero's sign, and gives +pi
// only above the axis. So that is where they go, by far less than a rounding. ONNX Runtime's
// roundings mostly do the same, but it has an exact 0 in the first bin of a power of two.
Array AboveTheAxis(const Complex& y, Expr n) {
  Expansion& op = y.real.op();
  const Array bin = Iota(op, y.length());
  const Array has_odd_factor = Scalar(op, DataType::kInt64, int64_t{1} << 40) % Max(n, 1) > 0;
  const Array is_lifted = (Equals(bin, 0) & has_odd_factor) | Equals(bin * 2, n);
  const double lift = y.real.dtype() == DataType::kDouble ? 0x1p-70 : 0x1p-40;
  return Where(is_lifted, Maximum(-y.real, 0) * lift, y.imaginary);
}

Array Spectrum(const Complex& x, bool onesided) {
  const Expr n = x.length();
  const Complex y =
      Fourier(x).Each([&](Array a) { return a.Slice(-1, 0, onesided ? FloorDiv(n, 2) + 1 : n); });
  return Stack({y.real, x.imaginary ? y.imaginary : AboveTheAxis(y, n)}, -1);
}

Array Dft(Expansion& op, Array input, Array dft_length) {
  const int64_t axis = input.axis(op.has(2) ? op.ConstantInt(2) : -2);
  if (axis == input.rank() - 1)
    op.Fail(Code::kShapeMismatch, "its axis is the last, which holds the parts of each number");
  const bool onesided = Flag(op, "onesided");
  const bool to_real = onesided && Flag(op, "inverse");
  const Complex given = FromLastAxis(input.MoveAxis(axis, -2));
  const Expr length = dft_length ? Max(dft_length.ReadInt(), 0)
                      : to_real  ? 2 * (given.length() - 1)
                                 : given.length();
  const Complex x = to_real
                        ? Mirrored(given, length)
                        : given.Each([&](Array a) { return a.Pad(-1, 0, length - a.dim(-1), 0); });
  if (!Flag(op, "inverse")) return Spectrum(x, onesided).MoveAxis(-2, axis);
  const Complex y = Fourier(x.Conjugate()).Conjugate();
  return (Stack(to_real ? Arrays{y.real} : Arrays{y.real, y.imaginary}, -1) / length)
      .MoveAxis(-2, axis);
}

Array Stft(Expansion& op, Array signal, Array frame_step, Array window, Array frame_length) {
  if (signal.rank() == 2) signal = signal.Unsqueeze(2);
  const Expr step = frame_step.ReadInt();
  op.Require(Less(0, step), "its frame_step must be positive, not {}", {step});
  const Expr length = window         ? window.dim(0)
                      : frame_length ? frame_length.ReadInt()
                                     : signal.dim(1);
  const Expr frames = FloorDiv(signal.dim(1) - length, step) + 1;
  const Array framed = signal.Gather(1, (Iota(op, frames) * step).Unsqueeze(1) + Iota(op, length));
  const Complex x = FromLastAxis(window ? framed * window.Unsqueeze(1) : framed);
  return Spectrum(x, Flag(op, "onesided"));
}

Array CosineWindow(Array size, double constant, double first, double second) {
  Expansion& op = size.op();
  const Expr count = size.ReadInt();
  const Array angle = Iota(op, count, DataType::kDouble) * (2 * std::numbers::pi) /
                      (Flag(op, "periodic") ? count : count - 1);
  return (constant - Cos(angle) * first + Cos(angle * 2) * second)
      .As(op.attr<DataType>("output_datatype"));
}

Array HannWindow(Expansion& /*op*/, Array size) { return CosineWindow(size, 0.5, 0.5, 0); }

Array BlackmanWindow(Expansion& /*op*/, Array size) { return CosineWindow(size, 0.42, 0.5, 0.08); }

Array HammingWindow(Expansion& op, Array size) {
  return CosineWindow(size, Float(op, "alpha"), Float(op, "beta"), 0);
}

Array MelWeightMatrix(Expansion& op, Array bins, Array dft_length, Array sample_rate, Array lowest,
                      Array highest) {
  const auto exact = [](Array x) { return x.Scalar().As(DataType::kDouble); };
  const auto to_mel = [&](Array hertz) { return Log(exact(hertz) / 700 + 1); };
  const Expr count = bins.ReadInt();
  const Expr length = dft_length.ReadInt();
  const Array mel =
      Iota(op, count + 2, DataType::kDouble) * ((to_mel(highest) - to_mel(lowest)) / (count + 2)) +
      to_mel(lowest);
  const Array edges = Floor((Exp(mel) - 1) * 700 * (length + 1) / exact(sample_rate));
  const Array low = edges.Slice(0, 0, count);
  const Array centre = edges.Slice(0, 1, count);
  const Array high = edges.Slice(0, 2, count);
  const Array row = Iota(op, FloorDiv(length, 2) + 1, DataType::kDouble).Unsqueeze(1);
  const Array slope = Where(row < centre, (row - low) / Maximum(centre - low, 1),
                            (high - row) / Maximum(high - centre, 1));
  return Where(Equals(row, centre), 1, Maximum(slope, 0)).As(op.attr<DataType>("output_datatype"));
}

std::vector<OpDef> SignalOps() {
  const AttrDef type = {"output_datatype", DataType::kFloat};
  const AttrDef periodic = {"periodic", 1};
  return {
      {.name = "DFT",
       .doc = "The Fourier transform; the last axis holds the real and imaginary parts.",
       .inputs = {"x", "dft_length?", "axis?"},
       .attrs = {{"inverse", 0}, {"onesided", 0}},
       .expand = Wide(Dft)},
      {.name = "STFT",
       .doc = "The Fourier transform of each frame of a signal.",
       .inputs = {"signal", "frame_step", "window?", "frame_length?"},
       .attrs = {{"onesided", 1}},
       .expand = Wide(Stft)},
      {.name = "HannWindow",
       .doc = "A Hann window.",
       .inputs = {"size"},
       .attrs = {type, periodic},
       .expand = Formula(HannWindow)},
      {.name = "BlackmanWindow",
       .doc = "A Blackman window.",
       .inputs = {"size"},
       .attrs = {type, periodic},
       .expand = Formula(BlackmanWindow)},
      {.name = "HammingWindow",
       .doc = "The window alpha - beta * cos(2 pi n / size).",
       .inputs = {"size"},
       .attrs = {type, periodic, {"alpha", 0.54}, {"beta", 0.46}},
       .expand = Formula(HammingWindow)},
      {.name = "MelWeightMatrix",
       .doc = "Triangular filters from a spectrum to the mel scale.",
       .inputs = {"num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz",
                  "upper_edge_hertz"},
       .attrs = {type},
       .expand = Formula(MelWeightMatrix)},
  };
}

const BuiltinOps kOps(SignalOps);

}  // namespace
}  // namespace ge::composite
