#include "compiler/model_io/aipp_config.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <variant>

#include "compiler/ir/text_file.h"
#include "compiler/ir/text_scanner.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Text;

// A key with a closed list of values, and what to do with the place of the one that is given.
struct Choice {
  std::vector<std::string> values;
  std::function<void(size_t)> store;
};
// A number of GE's template for a step that is not supported, and so must stay 0.
struct Zero {};
using Field = std::variant<int64_t*, double*, std::string*, Choice, Zero>;

Choice Switch(bool& field) {
  return {{"false", "true", "False", "True", "f", "t", "0", "1"},
          [&field](size_t place) { field = place % 2 == 1; }};
}

// The same for a switch.
Choice Off() {
  return {{"false", "False", "f", "0"}, [](size_t) {}};
}

std::string MatrixKey(size_t place) { return Text("matrix_r{}c{}", place / 3, place % 3); }

std::map<std::string, Field> FieldsOf(AippConfig& config, int64_t& unused) {
  const auto store_pixels = [&](size_t place) {
    config.pixels = static_cast<AippConfig::Pixels>(place);
  };
  std::map<std::string, Field> fields = {
      {"aipp_mode", Choice{{"static"}, [](size_t) {}}},
      {"related_input_rank", &config.input},
      {"related_input_name", &config.input_name},
      {"input_format",
       Choice{{"RGB888_U8", "XRGB8888_U8", "YUV420SP_U8", "YUV400_U8"}, store_pixels}},
      {"src_image_size_w", &config.source_width},
      {"src_image_size_h", &config.source_height},
      {"rbuv_swap_switch", Switch(config.swap_red_blue)},
      {"ax_swap_switch", Switch(config.swap_alpha)},
      {"crop", Switch(config.crop)},
      {"load_start_pos_w", &config.crop_left},
      {"load_start_pos_h", &config.crop_top},
      {"crop_size_w", &config.crop_width},
      {"crop_size_h", &config.crop_height},
      {"csc_switch", Switch(config.convert_colors)},
      {"padding", Switch(config.pad)},
      {"left_padding_size", &config.pad_left},
      {"right_padding_size", &config.pad_right},
      {"top_padding_size", &config.pad_top},
      {"bottom_padding_size", &config.pad_bottom},
      {"padding_value", &config.pad_value},
      {"resize", Off()},
      {"support_rotation", Off()},
      {"single_line_mode", Off()},
      {"rotation_angle", Zero()},
      {"cpadding_value", Zero()},
      // These count only with a mode, a switch or a format that is refused.
      {"max_src_image_size", &unused},
      {"resize_output_w", &unused},
      {"resize_output_h", &unused},
      {"raw_rgbir_to_f16_n", &unused},
  };
  for (size_t i = 0; i < 4; ++i) {
    fields[Text("mean_chn_{}", i)] = &config.mean[i];
    fields[Text("min_chn_{}", i)] = &config.min[i];
    fields[Text("var_reci_chn_{}", i)] = &config.scale[i];
  }
  for (size_t i = 0; i < 3; ++i) {
    fields[Text("input_bias_{}", i)] = &config.input_bias[i];
    fields[Text("output_bias_{}", i)] = &config.output_bias[i];
  }
  for (size_t place = 0; place < config.matrix.size(); ++place)
    fields[MatrixKey(place)] = &config.matrix[place];
  return fields;
}

template <class Number, class... Base>
std::optional<double> Parsed(std::string_view text, Base... base) {
  Number number = 0;
  const auto [stop, problem] = std::from_chars(text.begin(), text.end(), number, base...);
  if (problem != std::errc() || stop != text.end()) return std::nullopt;
  return number;
}

// Protobuf's forms: 0x10 and 020 are 16, and a decimal may end in f. NaN for anything else.
double NumberAt(TextScanner& in) {
  const bool apart = in.Accept("-");
  if (in.kind() != TextScanner::Kind::kNumber) return NAN;
  std::string_view text = in.token();
  const bool negative = apart || text.starts_with('-');
  if (negative && !apart) text.remove_prefix(1);
  std::optional<double> size;
  if (text.starts_with("0x") || text.starts_with("0X")) {
    size = Parsed<uint32_t>(text.substr(2), 16);
  } else if (text.starts_with('0') && text.find_first_not_of("0123456789") == std::string::npos) {
    size = Parsed<uint32_t>(text, 8);
  } else if (!text.starts_with('-')) {
    if (text.ends_with('f') || text.ends_with('F')) text.remove_suffix(1);
    size = Parsed<double>(text);
  }
  return size.value_or(NAN) * (negative ? -1 : 1);
}

void ReadNumber(TextScanner& in, const std::string& key, const Field& field) {
  const double number = NumberAt(in);
  if (const auto* whole = std::get_if<int64_t*>(&field)) {
    if (number < 0 || number > INT32_MAX || number != std::round(number))
      in.FailExpecting("a whole number of at least 0");
    **whole = static_cast<int64_t>(number);
    return;
  }
  if (!std::isfinite(number)) in.FailExpecting("a number");
  if (key.starts_with("matrix_") && number != std::round(number))
    in.Fail(Text("{} is a whole number of 256ths; write {:.0f}", key, number * 256));
  if (const auto* real = std::get_if<double*>(&field)) {
    **real = number;
  } else if (number != 0) {
    in.Fail(Text("{} is not supported; leave it at 0", key));
  }
}

void ReadValue(TextScanner& in, const std::string& key, const Field& field) {
  const bool is_list = in.Accept("[");  // Most keys are repeated fields, of which one value counts.
  if (const auto* choice = std::get_if<Choice>(&field)) {
    const auto found = std::ranges::find(choice->values, in.token());
    if (found == choice->values.end()) {
      in.Fail(Text("{} cannot be '{}'; it takes {}", key, in.token(), rt2::Join(choice->values)));
    }
    choice->store(found - choice->values.begin());
  } else if (const auto* text = std::get_if<std::string*>(&field)) {
    if (in.kind() != TextScanner::Kind::kString) in.FailExpecting("a name in quotes");
    **text = in.token();
  } else {
    ReadNumber(in, key, field);
  }
  in.Take();
  if (is_list && !in.Accept("]")) in.FailExpecting(Text("']', as {} takes one value", key));
}

// BT.601 of limited range: from YUV to B, G, R, and from R, G, B to YUV.
void FillInMatrix(AippConfig& config, const std::set<std::string>& given) {
  constexpr std::array<double, 9> kFromYuv = {298, 516, 0, 298, -100, -208, 298, 0, 409};
  constexpr std::array<double, 9> kToYuv = {66, 129, 25, -38, -74, 112, 112, -94, -18};
  const auto& defaults = config.pixels == AippConfig::Pixels::kYuv420Sp ? kFromYuv : kToYuv;
  for (size_t place = 0; place < defaults.size(); ++place) {
    if (!given.contains(MatrixKey(place))) config.matrix[place] = defaults[place];
  }
}

AippConfig ReadBlock(TextScanner& in, const std::string& path) {
  AippConfig config = {.path = path};
  int64_t without_effect = 0;
  const std::map<std::string, Field> fields = FieldsOf(config, without_effect);
  std::set<std::string> given;
  in.Expect("aipp_op");
  in.Accept(":");
  const bool is_angled = in.Accept("<");
  if (!is_angled) in.Expect("{");
  while (!in.Accept(is_angled ? ">" : "}")) {
    if (!in.AtName()) in.FailExpecting("a key or '}'");
    const auto field = fields.find(in.token());
    if (field == fields.end()) {
      std::vector<std::string> keys;
      for (const auto& [key, unused] : fields) keys.push_back(key);
      in.Fail(
          Text("the key '{}' is not supported{}", in.token(), rt2::Suggestion(in.token(), keys)));
    }
    if (!given.insert(field->first).second)
      in.Fail(Text("{} is given twice; keep one", field->first));
    in.Take();
    in.Expect(":");
    ReadValue(in, field->first, field->second);
    if (!in.Accept(",")) in.Accept(";");
  }
  if (!given.contains("input_format"))
    config.Fail("each aipp_op needs an input_format, such as RGB888_U8");
  FillInMatrix(config, given);
  return config;
}

}  // namespace

void AippConfig::Fail(std::string_view problem) const {
  throw rt2::Error(rt2::Code::kInvalidArgument, "--insert_op_conf={}: {}", path, problem);
}

std::vector<AippConfig> ReadAippFile(const std::string& path) {
  const std::string text = ReadTextFile(path, "--insert_op_conf=" + path);
  TextScanner in(text, Text("'{}'", path));
  std::vector<AippConfig> configs;
  do {
    configs.push_back(ReadBlock(in, path));
    if (!in.Accept(",")) in.Accept(";");
  } while (in.kind() != TextScanner::Kind::kEnd);
  return configs;
}

}  // namespace ge
