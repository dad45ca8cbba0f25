// Compiles and runs the trace of a NumPy body alone, so that Python can compare it with plain
// calls.
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "compiler/custom_ops/body.h"
#include "compiler/ir/op_def.h"
#include "compiler/lowering/om_writer.h"
#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"
#include "python/gil/without_gil.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/model.h"

namespace ge::bridge {
namespace {

// A data type and dims, in which -1, -2 and so on stand for the open sizes.
using InputType = std::pair<int, Ints>;

// With no size that can be 0, lowering builds one block: the one that it builds for the usual case.
Expr SizeFor(int64_t dim) {
  return dim >= 0 ? Expr(dim) : Expr::Symbol(rt2::Text("s{}", -1 - dim), {1, kSizeBounds.max});
}

std::vector<std::byte> Compile(const std::vector<InputType>& inputs, const std::string& answer,
                               size_t result_count) {
  const auto replay = [&](Expansion& call) {
    return ReplaySteps(call, ReadBodyTrace(answer, call.node()).front());
  };
  Graph graph;
  NodeSpec spec = {.output_count = result_count,
                   .name = "body",
                   .def = std::make_shared<const OpDef>(OpDef{
                       .name = "Body", .inputs = {"x*"}, .outputs = {"y*"}, .expand = replay})};
  for (const auto& [dtype, shape] : inputs) {
    Dims dims;
    for (const int64_t dim : shape) dims.push_back(SizeFor(dim));
    const std::string name = rt2::Text("x{}", spec.inputs.size());
    spec.inputs.push_back(graph.AddInput(name, {DataTypeFromNumber(dtype), std::move(dims)}));
  }
  graph.SetOutputs(graph.AddNode(std::move(spec)).outputs());
  return OmBytes(graph);
}

// Python takes a GeError for a fact about the trace, and that is cached. A shortage is none.
template <class Work>
auto Perform(const Work& work) {
  try {
    return gil::WithoutGil(work);
  } catch (const rt2::Error& error) {
    if (error.code() == rt2::Code::kOutOfMemory) throw std::bad_alloc();
    throw;
  }
}

class BodyModel {
 public:
  // It runs inside a cached hook, so nothing is left for the environment to decide.
  BodyModel(const std::vector<InputType>& inputs, const std::string& answer, size_t result_count)
      : model_(Perform([&] {
          return rt2::Model::FromMemory(Compile(inputs, answer, result_count),
                                        {.threads = 1, .device = "cpu", .memory_limit = kAnySize});
        })) {}

  std::vector<Tensor> Run(const std::vector<Tensor>& inputs) const {
    std::vector<rt2::TensorView> views;
    for (const Tensor& x : inputs) views.push_back({x.dtype(), x.shape(), x.bytes().data()});
    std::vector<Tensor> outputs;
    for (const rt2::Tensor& y : Perform([&] { return model_.Run(views); })) {
      outputs.emplace_back(y.dtype, y.dims, std::span(y.data.get(), y.byte_size), y.data);
    }
    return outputs;
  }

 private:
  static constexpr uint64_t kAnySize = uint64_t{1} << 48;

  rt2::Model model_;
};

}  // namespace

void BindBodies(py::module_& module) {
  py::class_<BodyModel>(module, "BodyModel")
      .def(py::init<const std::vector<InputType>&, const std::string&, size_t>())
      .def("run", &BodyModel::Run);
}

}  // namespace ge::bridge
