// cuBLASLt is column-major, so it is asked for the transpose: y' = b' a'.
#include "runtime_rt2/cuda/libraries/blas.h"

#include <algorithm>
#include <array>

#include "runtime_rt2/base/error.h"

namespace rt2::cuda {
namespace {

constexpr size_t kMostChoices = 16384;
constexpr int64_t kManyResults = 1 << 21;
constexpr uint64_t kMostWorkspace = uint64_t{32} << 20U;

void Check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) cuda::Check(cudaErrorMemoryAllocation);
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw Error(Code::kInternal, "cuBLASLt failed: {}", cublasLtGetStatusString(status));
  }
}

// `set` is the setter of that kind of descriptor.
template <class Setter, class Descriptor, class Attribute, class Value>
void Set(Setter set, Descriptor& descriptor, Attribute attribute, const Value& value) {
  Check(set(&descriptor, attribute, static_cast<const void*>(&value), sizeof(Value)));
}

cudaDataType_t LibraryType(DataType dtype) {
  if (dtype == DataType::kFloat16) return CUDA_R_16F;
  return dtype == DataType::kBfloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

// The distance between the matrix's lines if they run along `axis`, which is 1 or 2.
std::optional<int64_t> LineStride(const BoundView& matrices, size_t axis) {
  const size_t across = 3 - axis;
  const int64_t length = matrices.dims[axis];
  if (length > 1 && matrices.strides[axis] != 1) return {};
  if (matrices.dims[across] == 1) return std::max(length, matrices.strides[across]);
  if (matrices.strides[across] < length || matrices.strides[across] > INT32_MAX) return {};
  return matrices.strides[across];
}

struct Matrix {
  explicit Matrix(const BoundView& matrices)
      : transposed(!LineStride(matrices, 2)),
        alignment(matrices.alignment()),
        count(matrices.count()) {
    const size_t along = transposed ? 1 : 2;
    const int64_t batch_stride = matrices.dims[0] > 1 ? matrices.strides[0] : 0;
    const int64_t line_stride = *LineStride(matrices, along);
    Check(cublasLtMatrixLayoutInit(&layout, LibraryType(matrices.dtype), matrices.dims[along],
                                   matrices.dims[3 - along], line_stride));
    const auto set = cublasLtMatrixLayoutSetAttribute;
    Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(matrices.dims[0]));
    Set(set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    key = {static_cast<int64_t>(matrices.dtype),
           matrices.dims[0],
           matrices.dims[1],
           matrices.dims[2],
           batch_stride,
           line_stride,
           static_cast<int64_t>(along),
           alignment};
  }

  int32_t operation() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

  bool transposed;
  uint32_t alignment;
  int64_t count;
  cublasLtMatrixLayoutOpaque_t layout{};
  std::array<int64_t, 8> key{};
};

uint32_t EpilogueFor(const Fused& fused) {
  if (fused.bias) return fused.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return fused.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

// D = A B + C, in the library's terms.
struct Problem {
  std::array<Matrix, 4> matrices;
  cublasLtMatmulDescOpaque_t product{};
};

std::optional<cublasLtMatmulHeuristicResult_t> Choose(cublasLtHandle_t handle, Problem& problem) {
  auto& [a, b, c, d] = problem.matrices;
  cublasLtMatmulPreferenceOpaque_t wishes{};
  Check(cublasLtMatmulPreferenceInit(&wishes));
  const auto set = cublasLtMatmulPreferenceSetAttribute;
  // A product that fills the GPU is not split along k, and would only use a workspace for a
  // counter, whose clearing costs more than it gains.
  Set(set, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      d.count < kManyResults ? kMostWorkspace : 0);
  // The other schemes would add up partial sums in 16 bits.
  Set(set, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a.alignment);
  Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b.alignment);
  Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c.alignment);
  Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d.alignment);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle, &problem.product, &a.layout, &b.layout, &c.layout,
                                     &d.layout, &wishes, 1, &best, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) Check(status);
  return found > 0 ? std::optional(best) : std::nullopt;
}

}  // namespace

Blas::Blas() {
  cublasLtHandle_t handle = nullptr;
  Check(cublasLtCreate(&handle));
  handle_.reset(handle);
}

bool Blas::Reads(const BoundView& matrices) {
  const bool batch_is_fine = matrices.dims[0] == 1 || matrices.strides[0] >= 0;
  return batch_is_fine && (LineStride(matrices, 2) || LineStride(matrices, 1));
}

bool Blas::Multiply(Workspace& workspace, const BoundView& a, const BoundView& b,
                    const BoundView& y, const Fused& fused) {
  const BoundView& addend = fused.addend ? fused.addend : y;
  Problem problem = {{Matrix(b), Matrix(a), Matrix(addend), Matrix(y)}};
  auto& [left, right, added, result] = problem.matrices;
  Check(cublasLtMatmulDescInit(&problem.product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = cublasLtMatmulDescSetAttribute;
  Set(set, problem.product, CUBLASLT_MATMUL_DESC_TRANSA, left.operation());
  Set(set, problem.product, CUBLASLT_MATMUL_DESC_TRANSB, right.operation());
  Set(set, problem.product, CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueFor(fused));
  if (fused.bias) {
    Set(set, problem.product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, fused.bias.data);
    Set(set, problem.product, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, int32_t{LibraryType(y.dtype)});
  }

  Sizes key = {EpilogueFor(fused)};
  for (const Matrix& matrix : problem.matrices) {
    key.insert(key.end(), matrix.key.begin(), matrix.key.end());
  }
  if (choices_.size() >= kMostChoices) choices_.clear();
  auto choice = choices_.find(key);
  if (choice == choices_.end())
    choice = choices_.emplace(key, Choose(handle_.get(), problem)).first;
  if (!choice->second) return false;

  const float alpha = 1;
  const float beta = fused.addend ? 1 : 0;
  const size_t workspace_bytes = choice->second->workspaceSize;
  Check(cublasLtMatmul(handle_.get(), &problem.product, &alpha, b.data, &left.layout, a.data,
                       &right.layout, &beta, addend.data, &added.layout, y.data, &result.layout,
                       &choice->second->algo,
                       workspace.ScratchBytes(static_cast<int64_t>(workspace_bytes)),
                       workspace_bytes, workspace.stream()));
  return true;
}

}  // namespace rt2::cuda
