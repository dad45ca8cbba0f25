// Fills an Epilogue from a product's step, in three stages: its table, its shapes and its data.
#pragma once

#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

namespace fb {
struct Epilogue;
struct Requantization;
}  // namespace fb

// Null is none.
Epilogue ReadEpilogue(const fb::Epilogue* table);
Epilogue ReadEpilogue(const fb::Requantization& table);

void PrepareEpilogue(const StepShapes& shapes, Epilogue& epilogue);
void BindEpilogue(const StepData& data, Epilogue& epilogue);

}  // namespace rt2
