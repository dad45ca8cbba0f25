#include "compiler/ir/text_file.h"

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge {

std::string ReadTextFile(const std::string& path, std::string_view where) {
  const rt2::MappedFile file(path);
  std::string_view text = file.text();
  if (text.find('\0') != std::string_view::npos) {
    throw rt2::Error(rt2::Code::kInvalidArgument, "{}: it is not UTF-8 text; save it as UTF-8",
                     where);
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string lines;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) lines += text[at] == '\r' ? '\n' : text[at];
  }
  return lines;
}

}  // namespace ge
