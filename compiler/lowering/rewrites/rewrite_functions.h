// The functions of the table in rewrites.cc, which describes them.
#pragma once

#include "compiler/lowering/rewrites/rewrite_run.h"

namespace ge {

void FlattenVolumes(RewriteRun& run);
void FoldScales(RewriteRun& run);
void FuseAttention(RewriteRun& run);
void FuseByteArithmetic(RewriteRun& run);
void FuseByteFunctions(RewriteRun& run);
void FuseEpilogues(RewriteRun& run);
void FuseExpansions(RewriteRun& run);
void FuseGains(RewriteRun& run);
void FuseGates(RewriteRun& run);
void FuseGelu(RewriteRun& run);
void FuseGroupNorms(RewriteRun& run);
void FuseMeans(RewriteRun& run);
void FuseNorms(RewriteRun& run);
void FusePreactivations(RewriteRun& run);
void FuseQuantizedAverages(RewriteRun& run);
void FuseQuantizedProducts(RewriteRun& run);
void FuseQuantizedResiduals(RewriteRun& run);
void FuseQuantizers(RewriteRun& run);
void FuseRequantization(RewriteRun& run);
void FuseRotary(RewriteRun& run);
void FuseTables(RewriteRun& run);
void JoinSiblings(RewriteRun& run);
void MarkDirectSums(RewriteRun& run);
void NestConcats(RewriteRun& run);
void SimplifyQuantizers(RewriteRun& run);

}  // namespace ge
