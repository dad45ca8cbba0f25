#pragma once

#include <string>

namespace ge {

// The flags of these names, as the user gave them.
struct IoOptions {
  std::string input_shape;
  std::string input_shape_range;
  std::string input_format;
  std::string dynamic_batch_size;
  std::string dynamic_image_size;
  std::string dynamic_dims;
  std::string out_nodes;
  std::string output_type;
  std::string input_fp16_nodes;
  std::string insert_op_conf;
  std::string state;
};

}  // namespace ge
