#include "cc/core/optimizers/update.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <numeric>

#include "cc/core/optimizers/update_job_runner.h"

namespace tf_plugin {
namespace {

// The least work, in elements read or written, that is worth waking another thread for.
constexpr int64_t kLeastSharedWork = 200'000;

struct ReadyJob {
  int64_t work;
  std::function<void(const Workers&)> run;
  std::function<void(double*)> add_totals;
};

}  // namespace

std::string ApplyUpdate(const UpdateJobs& jobs, const UpdateArguments& arguments,
                        InstructionSet instruction_set, ExecutableCache& cache,
                        const Workers& workers, double* totals) {
  std::deque<JobRunner<float>> narrow;
  std::deque<JobRunner<double>> wide;
  std::vector<ReadyJob> ready;
  int64_t work = 0;
  for (const UpdateJob& job : jobs.jobs) {
    const auto prepare = [&](auto& runners) {
      auto& runner = runners.emplace_back(job, arguments, instruction_set);
      const std::string fault = runner.Prepare(jobs, cache);
      ready.push_back({runner.work(), [&runner](const Workers& own) { runner.Run(own); },
                       [&runner](double* sums) { runner.AddTotals(sums); }});
      return fault;
    };
    if (std::string fault = job.is_double ? prepare(wide) : prepare(narrow); !fault.empty()) {
      return fault;
    }
    work += ready.back().work;
  }

  // A job that is a large part of the work is shared among the threads. Each of the others stays
  // on one thread, and in its cache. Those go largest first, so that the threads end together.
  std::vector<size_t> order(ready.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return ready[a].work > ready[b].work; });
  size_t shared = 0;
  for (; shared < order.size() && ready[order[shared]].work > work / (4 * workers.count);
       ++shared) {
    ready[order[shared]].run(workers);
  }
  (work < kLeastSharedWork ? Workers() : workers).for_each(order.size() - shared, [&](int64_t i) {
    ready[order[shared + i]].run(Workers());
  });
  std::fill_n(totals, jobs.totals, 0.0);
  for (const ReadyJob& job : ready) job.add_totals(totals);
  return "";
}

}  // namespace tf_plugin
