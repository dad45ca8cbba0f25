// The table of an op that runs in Python. Its other half is ge.custom_op._execute.
#include "runtime_rt2/custom/python_provider.h"

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "compiler/custom_ops/custom_ops.h"
#include "compiler/custom_ops/wire.h"
#include "compiler/plugins/discovery.h"
#include "compiler/plugins/live_host.h"
#include "compiler/python/runtime_manager.h"

namespace ge {
namespace {

const Bridge& Python() { return GePythonRuntimeManager::Python(); }

// Exceptions stop here, before the C interface.
template <class Body>
const char* MessageOf(Body body) {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

class PythonOp : public OmkitOp {
 public:
  explicit PythonOp(const std::string& description) : OmkitOp{.infer = Call, .run = Call} {
    // A compile that runs the model, as --verify does, lends it its own plug-ins.
    const std::vector<Plugin> plugins = CustomOps::CurrentPlugins();
    host_->Load(plugins.empty() ? DiscoverPlugins(Plugin::Kind::kOps, "") : plugins);
    handle_ = Python().BindOp(description);
  }
  PythonOp(const PythonOp&) = delete;
  PythonOp& operator=(const PythonOp&) = delete;

  // If it fails, Python has ended, and has let go of the op itself.
  ~PythonOp() {
    MessageOf([&] { Python().ReleaseOp(handle_); });
  }

 private:
  static const char* Call(OmkitCall* call) {
    return MessageOf([&] {
      const int64_t handle = static_cast<const PythonOp*>(call->op)->handle_;
      ReadOutputTypes(Python().CallOp(handle, DescribeTensors(*call)), *call);
    });
  }

  std::unique_ptr<PluginHost> host_ = NewLiveHost();
  int64_t handle_;
};

}  // namespace
}  // namespace ge

const char* omkit_open_python_op_v1(const char* description, const OmkitOp** op) {
  return ge::MessageOf([&] { *op = new ge::PythonOp(description); });
}

void omkit_close_python_op_v1(const OmkitOp* op) { delete static_cast<const ge::PythonOp*>(op); }
