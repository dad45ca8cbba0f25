// What the ops of classical machine learning share: rows of features in, and scores and labels out.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/ops/formula.h"

namespace ge::composite {

const std::vector<double>& Floats(const Expansion& op, std::string_view key);
// An attribute's numbers as a constant vector.
Array FloatsOf(Expansion& op, std::string_view key, DataType dtype = DataType::kFloat);
Array IntVector(Expansion& op, const Ints& values);

// [rows, features]. A vector is one row.
Array FeatureRows(Array x);
// An attribute's numbers as so many rows, each with one for each feature of x.
Array RowsFor(Array x, std::string_view key, int64_t rows);

// Applies the attribute `post_transform` to each row.
Array PostTransformed(Array scores);
// The same for the one score s of two classes, whose other is -s for a margin and else 1 - s.
Array PostTransformedPair(Array score, bool is_margin);

// The entries of the attribute `classlabels_ints`: for each row's first greatest score, and for one
// flag in each row.
Array BestLabel(Array scores);
Array SecondLabelIf(Array flags);
int64_t ClassCount(const Expansion& op);

}  // namespace ge::composite
