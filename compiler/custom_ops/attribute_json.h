// Attribute values as JSON: the type's name in Python, then the value.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "compiler/ir/op_def.h"

namespace ge {

std::string_view PythonName(AttrType type);  // Such as "List[int]".
AttrType AttrTypeNamed(const std::string& python_name);

nlohmann::json AttrToJson(const Attr& attr);
Attr ReadAttr(const nlohmann::json& encoded);

// From "limit: int" or "threshold: float = 0.5", where the default is JSON.
AttrDef ParseAttrDef(std::string_view text);

}  // namespace ge
