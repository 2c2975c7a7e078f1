// Checks one job of a fused step against its tensors, and then runs it.
#ifndef TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_JOB_RUNNER_H_
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_JOB_RUNNER_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cc/core/elementwise/evaluate.h"
#include "cc/core/optimizers/sparse_rows.h"
#include "cc/core/optimizers/update.h"
#include "cc/core/runtime/buffer.h"

namespace tf_plugin {

template <class T>
class JobRunner {
 public:
  JobRunner(const UpdateJob& job, const UpdateArguments& arguments, InstructionSet instruction_set)
      : job_(job), arguments_(arguments), instruction_set_(instruction_set), shape_(job.shape) {}
  JobRunner(const JobRunner&) = delete;

  // Changes no variable. Returns an error message if a tensor does not fit, or else "".
  std::string Prepare(const UpdateJobs& jobs, ExecutableCache& cache);

  void Run(const Workers& workers);

  // Adds the job's part to each total, after it has run.
  void AddTotals(double* totals) const {
    for (const auto& [index, term] : totals_) totals[index] += *term;
  }

  int64_t work() const { return work_; }

 private:
  struct Array {
    char* data;
    Shape shape;
    Storage storage = Storage::kWide;
  };
  struct Copy {
    char *to, *from;
    int64_t bytes;
  };
  struct ReadyRun {
    std::shared_ptr<const Executable<T>> executable;
    Arguments arguments;
    std::vector<Copy> late_writes;  // Of variables whose old values the region still needed.
  };
  // A variable of a lazy job, whose rows are copied next to each other and back.
  struct Gathered {
    char *whole, *rows;
    int64_t row_bytes;
  };

  bool is_lazy() const { return job_.lazy_input >= 0; }
  char* Allocate(int64_t bytes) { return buffers_.emplace_back(bytes).data(); }
  std::string GroupRows(int input);
  std::string Find(const UpdateOperand& operand, Array& array);
  Source SourceOf(const UpdateOperand& operand) const;
  std::string PrepareRun(const UpdateRun& run, const UpdateJobs& jobs, ExecutableCache& cache);
  void MoveRows(bool back) const;

  const UpdateJob& job_;
  const UpdateArguments& arguments_;
  const InstructionSet instruction_set_;
  Shape shape_;  // The job's, with only the rows that it visits.
  std::map<int, SparseRows> rows_;
  std::map<int, Gathered> gathered_;
  std::vector<Array> temporaries_;
  std::vector<std::pair<int, const T*>> totals_;
  std::vector<Buffer<char>> buffers_;
  std::vector<ReadyRun> runs_;
  int64_t work_ = 0;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_OPTIMIZERS_UPDATE_JOB_RUNNER_H_
