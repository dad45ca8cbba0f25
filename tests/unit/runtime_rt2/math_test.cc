// The float32 vector functions against libm in double precision.
//
// Every 4099th float is tried. RT2_TEST_FLOAT_STEP=1 tries them all, which takes some minutes.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "runtime_rt2/base/text.h"
#include "runtime_rt2/cpu/elementwise/array_ops.h"
#include "runtime_rt2/format/elementwise_generated.h"

namespace rt2 {
namespace {

using Op = fb::ScalarOp;

struct Function {
  Op op;
  double (*exact)(double);
  double ulps;
  double absolute = 0;  // An error that is allowed besides.
};

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

constexpr Function kFunctions[] = {
    {Op::Exp, std::exp, 1.5},
    {Op::Expm1, std::expm1, 2.5},
    {Op::Log, std::log, 1.5},
    {Op::Log1p, std::log1p, 3},
    {Op::Tanh, std::tanh, 3},
    {Op::Erf, std::erf, 3},
    {Op::Sin, std::sin, 3},
    {Op::Cos, std::cos, 3},
    {Op::Asin, std::asin, 3},
    {Op::Acos, std::acos, 2},
    {Op::Atan, std::atan, 2},
    {Op::Round, std::nearbyint, 0},
    {Op::Sigmoid, Logistic, 3, FLT_MIN},
    {Op::Softplus, [](double x) { return x > 100 ? x : std::log1p(std::exp(x)); }, 4},
    {Op::Gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, 2, 3e-7},
    {Op::GeluTanh,
     [](double x) {
       return x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2;
     },
     3, 1e-7},
};

// In units in the last place, beyond the absolute allowance.
double ErrorOf(const Function& function, float x, float actual) {
  const double exact = function.exact(x);
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  if (x == 0 && exact == 0 && std::signbit(actual) != std::signbit(exact)) return INFINITY;
  if (actual == rounded) return 0;
  if (std::isinf(rounded)) return INFINITY;
  const double ulp = std::ldexp(1.0, std::ilogb(std::max(std::fabs(rounded), FLT_MIN)) - 23);
  return (std::fabs(actual - exact) - function.absolute) / ulp;
}

class VectorMath : public testing::TestWithParam<Function> {
 protected:
  void Try(std::vector<float> xs) {
    xs.resize((xs.size() + kArrayBlock - 1) / kArrayBlock * kArrayBlock);
    std::vector<float> ys(xs.size());
    const ArrayRef operand{xs.data(), ArrayRef::kVarying};
    FindArrayOp(GetParam().op, DataType::kFloat)(&operand, ys.data(), xs.size());
    for (size_t i = 0; i < xs.size(); ++i) {
      const double error = ErrorOf(GetParam(), xs[i], ys[i]);
      if (error <= worst_error) continue;
      worst_error = error;
      worst_input = xs[i];
    }
  }

  double worst_error = 0;
  float worst_input = 0;
};

TEST_P(VectorMath, AgreesWithLibm) {
  Try({0.0F, -0.0F, 1, -1, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, FLT_MIN, FLT_TRUE_MIN,
       88.72283F, 88.72284F, -103.9F});
  const std::string wanted_step = Environment("RT2_TEST_FLOAT_STEP");
  const uint64_t step = wanted_step.empty() ? 4099 : std::stoull(wanted_step);
  for (uint64_t bits = 0; bits <= UINT32_MAX;) {
    std::vector<float> xs;
    for (; xs.size() < 4096 && bits <= UINT32_MAX; bits += step) {
      xs.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    }
    Try(xs);
  }
  EXPECT_LE(worst_error, GetParam().ulps) << "at " << worst_input;
}

INSTANTIATE_TEST_SUITE_P(All, VectorMath, testing::ValuesIn(kFunctions),
                         [](const auto& info) { return fb::EnumNameScalarOp(info.param.op); });

}  // namespace
}  // namespace rt2
