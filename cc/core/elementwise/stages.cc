#include "cc/core/elementwise/stages.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tf_plugin {
namespace {

// Fewer rows would leave threads idle.
constexpr int64_t kLeastRows = 16;

// The product of the pass's first sizes, for as long as the array has them too.
int64_t SharedRows(const Pass& pass, const Access& access) {
  if (access.shape.size() != pass.shape.size()) return 1;
  int64_t rows = 1;
  for (size_t axis = 0; axis < pass.shape.size() && access.shape[axis] == pass.shape[axis];
       ++axis) {
    rows *= pass.shape[axis];
  }
  return rows;
}

class Scheduler {
 public:
  explicit Scheduler(Plan& plan)
      : plan_(plan),
        writers_(plan.arrays.size()),
        readers_(plan.arrays.size()),
        waiting_(plan.passes.size()),
        stage_of_(plan.passes.size(), -1) {
    for (size_t p = 0; p < plan.passes.size(); ++p) {
      for (const Access& access : plan.passes[p].accesses) {
        if (access.kind != Access::kRead) {
          writers_[access.array] = {static_cast<int>(p), &access};
        } else if (writers_[access.array].access) {
          readers_[access.array].push_back(p);
          ++waiting_[p];
        }
      }
      if (waiting_[p] == 0) ready_.insert({plan.passes[p].size, p});
    }
  }

  void Run() {
    while (!ready_.empty()) {
      // Small passes go first, so that they do not cut a run of large ones in two.
      const auto [size, first] = *ready_.begin();
      Stage stage{{}, std::max<int64_t>(size, 1)};
      std::vector<int> followers = Add(first, stage);
      for (size_t next = 0; next < followers.size(); ++next) {
        const int64_t rows = RowsWith(followers[next], stage);
        if (rows < kLeastRows) continue;
        stage.rows = rows;
        for (const int follower : Add(followers[next], stage)) followers.push_back(follower);
      }
      KeepReductionsWithinRows(stage);
      plan_.stages.push_back(std::move(stage));
    }
    for (size_t a = 0; a < plan_.arrays.size(); ++a) {
      plan_.arrays[a].in_blocks =
          plan_.arrays[a].kind == Array::kTemporary &&
          std::all_of(readers_[a].begin(), readers_[a].end(),
                      [&](int reader) { return stage_of_[reader] == stage_of_[writers_[a].pass]; });
    }
  }

 private:
  struct Writer {
    int pass = 0;
    const Access* access = nullptr;
  };

  // Returns the passes that were waiting only for this one.
  std::vector<int> Add(int p, Stage& stage) {
    ready_.erase({plan_.passes[p].size, p});
    stage_of_[p] = plan_.stages.size();
    stage.passes.push_back(p);
    std::vector<int> freed;
    for (const Access& access : plan_.passes[p].accesses) {
      if (access.kind == Access::kRead) continue;
      for (const int reader : readers_[access.array]) {
        if (--waiting_[reader] > 0) continue;
        ready_.insert({plan_.passes[reader].size, reader});
        freed.push_back(reader);
      }
    }
    return freed;
  }

  // The most rows that the stage could have if the pass joined it.
  int64_t RowsWith(int p, const Stage& stage) const {
    const Pass& pass = plan_.passes[p];
    if (pass.size == 0 || stage.rows == 1) return 1;
    int64_t rows = stage.rows;
    for (const Access& access : pass.accesses) {
      const Writer& writer = writers_[access.array];
      if (access.kind != Access::kRead || !writer.access ||
          stage_of_[writer.pass] != static_cast<int>(plan_.stages.size()))
        continue;
      rows = std::gcd(rows, SharedRows(pass, access));
      rows = std::gcd(rows, SharedRows(plan_.passes[writer.pass], *writer.access));
    }
    return rows;
  }

  // Such a reduction needs no partial results for each thread.
  void KeepReductionsWithinRows(Stage& stage) const {
    for (const int p : stage.passes) {
      for (const Access& access : plan_.passes[p].accesses) {
        if (access.kind != Access::kReduce || stage.rows == 1) continue;
        const int64_t rows = std::gcd(stage.rows, SharedRows(plan_.passes[p], access));
        if (rows >= kLeastRows) stage.rows = rows;
      }
    }
  }

  Plan& plan_;
  std::vector<Writer> writers_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> waiting_, stage_of_;
  std::set<std::pair<int64_t, int>> ready_;  // Sizes and passes.
};

}  // namespace

void FindStages(Plan& plan) { Scheduler(plan).Run(); }

bool SplitsByRows(const Pass& pass, const Access& access, int64_t rows) {
  return pass.size > 0 && SharedRows(pass, access) % rows == 0;
}

bool CanOverwrite(const Plan& plan, int input, int output) {
  bool written = false;
  for (const Stage& stage : plan.stages) {
    bool broadcast = false;  // If so, later blocks of the stage read the same elements again.
    for (const int p : stage.passes) {
      const Pass& pass = plan.passes[p];
      const Access* write = nullptr;
      bool reads = false;
      for (const Access& access : pass.accesses) {
        const Array& array = plan.arrays[access.array];
        if (array.kind == Array::kInput && array.index == input) {
          reads = true;
          broadcast |= array.size != pass.size;
        } else if (array.kind == Array::kOutput && array.index == output &&
                   access.kind != Access::kRead) {
          write = &access;
        }
      }
      if (reads && written) return false;
      if (write && (broadcast || write->kind == Access::kReduce)) return false;
      written |= write != nullptr;
    }
  }
  return true;
}

std::vector<int> OverwritableInputs(const Plan& plan) {
  // The last pass that reads each array. An array that is ever broadcast is not overwritten.
  constexpr int kNever = -2;
  std::vector<int> last_reader(plan.arrays.size(), -1), inputs(plan.output_shapes.size(), -1);
  for (const Stage& stage : plan.stages) {
    for (const int p : stage.passes) {
      for (const Access& access : plan.passes[p].accesses) {
        int& last = last_reader[access.array];
        if (access.kind != Access::kRead || last == kNever) continue;
        last = plan.arrays[access.array].size == plan.passes[p].size ? p : kNever;
      }
    }
  }
  for (size_t p = 0; p < plan.passes.size(); ++p) {
    const Pass& pass = plan.passes[p];
    for (const Access& write : pass.accesses) {
      const Array& output = plan.arrays[write.array];
      if (write.kind != Access::kWrite || output.kind != Array::kOutput || pass.size <= 1) continue;
      for (const Access& read : pass.accesses) {
        const Array& input = plan.arrays[read.array];
        if (input.kind == Array::kInput && input.storage == output.storage &&
            last_reader[read.array] == static_cast<int>(p)) {
          inputs[output.index] = input.index;
          last_reader[read.array] = kNever;
          break;
        }
      }
    }
  }
  return inputs;
}

}  // namespace tf_plugin
