// GE's entry points for C++ programs that link libge_compiler. They are thread-safe and throw
// nothing. Options are atc's flags without the dashes, or GE's keys such as "ge.socVersion".
//
// Python starts when a build first needs it. It cannot start twice, so finalising leaves it running
// until the process exits; each build imports its plug-ins afresh.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "compiler/driver/compile.h"
#include "compiler/ir/graph.h"

namespace ge {

using AscendString = std::string;
using GeOptions = std::map<AscendString, AscendString>;

using Status = uint32_t;
using graphStatus = uint32_t;
inline constexpr Status SUCCESS = 0;
inline constexpr Status FAILED = 0xFFFFFFFF;
inline constexpr graphStatus GRAPH_SUCCESS = SUCCESS;
inline constexpr graphStatus GRAPH_FAILED = FAILED;

// The bytes of an OM file.
struct ModelBufferData {
  std::shared_ptr<uint8_t> data;
  uint64_t length = 0;
  rt2::FileRoles files = {};  // What its build read and wrote, which saving it must not replace.
};

// A build needs either of the two initialisations. Their options apply to each build until the
// matching finalisation: GEInitializeV2's, then aclgrphBuildInitialize's, then the build's own.
Status GEInitializeV2(const GeOptions& options);
Status GEFinalizeV2();
graphStatus aclgrphBuildInitialize(const GeOptions& global_options);
void aclgrphBuildFinalize();

// The graph is left as it is, and so is `model` on a failure.
graphStatus aclgrphBuildModel(const Graph& graph, const GeOptions& build_options,
                              ModelBufferData& model);
graphStatus aclgrphBuildModel(const OnnxFile& file, const GeOptions& build_options,
                              ModelBufferData& model);

// Writes `output_file` + ".om".
graphStatus aclgrphSaveModel(const std::string& output_file, const ModelBufferData& model);

// Why this thread's last call failed; empty if it did not.
AscendString GEGetErrorMsgV2();

}  // namespace ge
