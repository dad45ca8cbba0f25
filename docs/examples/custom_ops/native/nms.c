/* Non-maximum suppression: an op in C whose output's size depends on the data. */
#include <stddef.h>
#include <stdlib.h>

#include "omkit_op.h"

typedef struct {
  float score;
  int64_t index;
} Candidate;

static float Least(float a, float b) { return a < b ? a : b; }
static float Most(float a, float b) { return a > b ? a : b; }

/* A box is left, top, right, bottom. */
static float Area(const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); }

static float Overlap(const float* a, const float* b) {
  const float width = Most(0, Least(a[2], b[2]) - Most(a[0], b[0]));
  const float height = Most(0, Least(a[3], b[3]) - Most(a[1], b[1]));
  return width * height / (Area(a) + Area(b) - (width * height));
}

static int BestFirst(const void* left, const void* right) {
  const Candidate* a = left;
  const Candidate* b = right;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static const char* Infer(OmkitCall* call) {
  const OmkitTensor* boxes = &call->inputs[0];
  const OmkitTensor* scores = &call->inputs[1];
  if (boxes->dtype != OMKIT_FLOAT32 || boxes->rank != 2 || boxes->dims[1] != 4 ||
      scores->dtype != OMKIT_FLOAT32 || scores->rank != 1) {
    return "it takes float32 boxes [count, 4] and scores [count]";
  }
  const int64_t count = boxes->dims[0];
  if (count >= 0 && scores->dims[0] >= 0 && scores->dims[0] != count) {
    return "each box needs one score";
  }
  OmkitTensor* kept = &call->outputs[0];
  kept->dtype = OMKIT_INT64;
  kept->rank = 1;
  /* Unknown at compile time; before a run, the most that it can be. */
  kept->dims[0] = boxes->data == NULL && count != 0 ? -1 : count;
  return NULL;
}

static const char* Run(OmkitCall* call) {
  const int64_t count = call->inputs[0].dims[0];
  const float* boxes = call->inputs[0].data;
  const float* scores = call->inputs[1].data;
  const double threshold = *(const double*)call->attrs[0].data;
  int64_t* kept = call->outputs[0].data;

  Candidate* candidates = malloc((count + 1) * sizeof(Candidate));
  if (candidates == NULL) return "out of memory";
  for (int64_t i = 0; i < count; ++i) candidates[i] = (Candidate){scores[i], i};
  qsort(candidates, count, sizeof(Candidate), BestFirst);

  int64_t kept_count = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float* box = boxes + (4 * candidates[i].index);
    int64_t rival = 0;
    while (rival < kept_count && !(Overlap(box, boxes + (4 * kept[rival])) > threshold)) ++rival;
    if (rival == kept_count) kept[kept_count++] = candidates[i].index;
  }
  free(candidates);
  call->outputs[0].dims[0] = kept_count;
  return NULL;
}

const OmkitOp* omkit_ops_v1(void) {
  static const OmkitOp kOps[] = {
      {.type = "Nms",
       .inputs = {"boxes", "scores"},
       .outputs = {"kept"},
       .attrs = {"threshold: float = 0.5"},
       .infer = Infer,
       .run = Run},
      {.type = NULL},
  };
  return kOps;
}
