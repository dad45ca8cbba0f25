// What a runtime must know of in order to run a plan. A file lists these features, so that an older
// runtime refuses it by name, and neither fails obscurely nor ignores a field that matters.
//
// They are read off the plan with its schema, so whatever the schema gains is covered:
//   Table.field  for each field that is set
//   Enum.Value   for each value of an enum and each member of a union, such as DenseOp.Conv
// An enum that is defined in C++, such as Encoding, needs a row in kNativeEnums.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rt2 {

namespace fb {
struct Plan;
}

struct Feature {
  std::string kind;
  std::string member;
  bool is_field = false;

  std::string name() const { return kind + '.' + member; }
  auto operator<=>(const Feature&) const = default;
};

// Sorted. The plan is verified, or the compiler's own.
std::vector<Feature> FeaturesOf(const fb::Plan& plan);

// As a file holds them: each name ends in a line feed.
std::string FeatureList(const fb::Plan& plan);

// Throws Error(kUnsupported), naming those in the list that this runtime lacks.
void RequireFeatures(std::string_view list);

}  // namespace rt2
