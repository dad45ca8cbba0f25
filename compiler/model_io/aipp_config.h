// The file of --insert_op_conf: protobuf text with one `aipp_op { ... }` for each image input.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ge {

struct AippConfig {
  enum class Pixels : uint8_t { kRgb, kXrgb, kYuv420Sp, kGray };
  using PerChannel = std::array<double, 4>;

  std::string path;
  int64_t input = 0;
  std::string input_name;  // It wins over the rank.
  Pixels pixels = Pixels::kRgb;
  int64_t source_width = 0;  // 0: what the model takes.
  int64_t source_height = 0;
  bool swap_red_blue = false;  // For YUV, U and V.
  bool swap_alpha = false;

  bool crop = false;
  int64_t crop_left = 0;
  int64_t crop_top = 0;
  int64_t crop_width = 0;  // 0: what the model takes.
  int64_t crop_height = 0;

  bool convert_colors = false;
  std::array<double, 9> matrix = {};  // In 256ths.
  PerChannel input_bias = {16, 128, 128};
  PerChannel output_bias = {16, 128, 128};

  PerChannel mean = {};
  PerChannel min = {};
  PerChannel scale = {1, 1, 1, 1};

  bool pad = false;
  int64_t pad_left = 0;
  int64_t pad_right = 0;
  int64_t pad_top = 0;
  int64_t pad_bottom = 0;
  double pad_value = 0;

  [[noreturn]] void Fail(std::string_view problem) const;
};

std::vector<AippConfig> ReadAippFile(const std::string& path);

}  // namespace ge
