#include "compiler/model_io/aipp_config.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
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
using Field = std::variant<int64_t*, double*, Choice>;

Choice Switch(bool& field) {
  return {{"false", "true", "False", "True", "0", "1"},
          [&field](size_t place) { field = place % 2 == 1; }};
}

std::string MatrixKey(size_t place) { return Text("matrix_r{}c{}", place / 3, place % 3); }

std::map<std::string, Field> FieldsOf(AippConfig& config) {
  const auto store_pixels = [&](size_t place) {
    config.pixels = static_cast<AippConfig::Pixels>(place);
  };
  std::map<std::string, Field> fields = {
      {"aipp_mode", Choice{{"static"}, [](size_t) {}}},
      {"related_input_rank", &config.input},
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

void ReadValue(TextScanner& in, const std::string& key, const Field& field) {
  if (const auto* choice = std::get_if<Choice>(&field)) {
    const auto found = std::ranges::find(choice->values, in.token());
    if (found == choice->values.end()) {
      in.Fail(Text("{} cannot be '{}'; it takes {}", key, in.token(), rt2::Join(choice->values)));
    }
    choice->store(found - choice->values.begin());
  } else if (const auto* number = std::get_if<double*>(&field)) {
    **number = in.AsNumber<double>().value_or(NAN);
    if (!std::isfinite(**number)) in.FailExpecting("a number");
    if (key.starts_with("matrix_") && **number != std::round(**number))
      in.Fail(Text("{} is a whole number of 256ths; write {:.0f}", key, **number * 256));
  } else {
    if (in.AsNumber<int32_t>().value_or(-1) < 0) in.FailExpecting("a whole number of at least 0");
    *std::get<int64_t*>(field) = *in.AsNumber<int32_t>();
  }
  in.Take();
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
  const std::map<std::string, Field> fields = FieldsOf(config);
  std::set<std::string> given;
  in.Expect("aipp_op");
  in.Accept(":");
  in.Expect("{");
  while (!in.Accept("}")) {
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
    const AippConfig config = ReadBlock(in, path);
    if (std::ranges::count(configs, config.input, &AippConfig::input) > 0) {
      config.Fail(Text("two aipp_op blocks have related_input_rank {}", config.input));
    }
    configs.push_back(config);
  } while (in.kind() != TextScanner::Kind::kEnd);
  return configs;
}

}  // namespace ge
