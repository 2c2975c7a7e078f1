// What a fused optimizer's step consists of, and the decoder of its text. docs/fused-optimizers.md
// describes the format.
#ifndef TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_JOBS_H_
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_JOBS_H_

#include <string>
#include <string_view>
#include <vector>

#include "cc/core/elementwise/broadcast.h"
#include "cc/core/elementwise/region.h"

namespace tf_plugin {

// Where an input of a region comes from, or where an output goes.
struct UpdateOperand {
  // Each is the letter that stands for it in the text.
  enum Kind : char {
    kVariable = 'v',
    kInput = 'x',      // An input of any shape.
    kGradient = 'g',   // An input of the job's shape.
    kSparse = 's',     // An input with rows of the job's shape. The next input has their indices.
    kNoise = 'n',      // `index` selects the stream.
    kTemporary = 't',  // An output of an earlier run in the job.
    kTotal = '+',      // A scalar that is added to an element of the op's result.
  };
  Kind kind;
  int index = 0;
  int draw = 0;  // For noise: how many draws for this variable came before, in this step.
};

struct UpdateRun {
  int region;
  std::vector<UpdateOperand> inputs, outputs;
};

// The update of one weight and its slots. Jobs share no variable, so they may run in any order.
struct UpdateJob {
  bool is_double;
  Shape shape;
  int lazy_input = -1;  // If set, only the rows of this sparse input are visited.
  int temporaries = 0;
  std::vector<UpdateRun> runs;
};

struct UpdateJobs {
  std::vector<Region> regions;
  std::vector<UpdateJob> jobs;
  int totals = 0;
};

// Returns an error message if the texts are invalid for so many variables, inputs and totals, or
// else "".
std::string DecodeUpdate(std::string_view regions, std::string_view jobs, int variables, int inputs,
                         int totals, UpdateJobs& decoded);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_JOBS_H_
