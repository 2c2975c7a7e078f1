// Puts a plan's passes in order, and joins those that can take turns on a block of rows.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_STAGES_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_STAGES_H_

#include <vector>

#include "cc/core/elementwise/plan.h"

namespace tf_plugin {

// Fills in `plan.stages`, and marks the arrays that exist only in blocks.
void FindStages(Plan& plan);

// Whether each of `rows` equal parts of the pass has a part of the array to itself.
bool SplitsByRows(const Pass& pass, const Access& access, int64_t rows);

// Whether the output may share the input's memory, which has the same shape and storage.
bool CanOverwrite(const Plan& plan, int input, int output);

// For each output, the input whose memory it may share, or -1.
std::vector<int> OverwritableInputs(const Plan& plan);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_STAGES_H_
