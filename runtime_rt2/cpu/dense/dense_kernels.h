// The kernel for each table of format/dense.fbs.
#pragma once

#include <memory>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

// A product is quantised if its epilogue dequantises.
std::unique_ptr<Kernel> MakeMatMul(const Epilogue& epilogue, bool transposed = false);
std::unique_ptr<Kernel> MakeLookup(bool columns);
std::unique_ptr<Kernel> MakePackPanels();
std::unique_ptr<Kernel> MakeConv(const Window& window, const Epilogue& epilogue, bool direct);
std::unique_ptr<Kernel> MakeDepthwiseConv(const Window& window, const Activation& activation,
                                          const Activation& expansion_activation);
std::unique_ptr<Kernel> MakeQuantizedDepthwiseConv(const Window& window, const Epilogue& epilogue);
std::unique_ptr<Kernel> MakeDynamicQuantize();
std::unique_ptr<Kernel> MakePool(const Window& window, bool average);
std::unique_ptr<Kernel> MakeSoftmax();
std::unique_ptr<Kernel> MakeNormalize(float epsilon, bool center);
std::unique_ptr<Kernel> MakeAttention(float scale, float fill, bool guard_nan);
std::unique_ptr<Kernel> MakeRotary();
std::unique_ptr<Kernel> MakePlainMatMul();
std::unique_ptr<Kernel> MakePlainConv(const Window& window);

}  // namespace rt2
