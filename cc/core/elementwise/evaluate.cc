#include "cc/core/elementwise/evaluate.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "cc/core/elementwise/stages.h"
#include "cc/core/runtime/buffer.h"
#include "hwy/base.h"

namespace tf_plugin {
namespace {

// The arrays of a block stay in the L2 cache from one pass to the next. It is also the longest
// run that is summed in one go, which bounds the rounding errors.
constexpr int64_t kBlockElements = 8192;
constexpr int64_t kSourcedElements = 3072, kSourcedPiece = 384;
constexpr int64_t kAheadBytes = 2048;
// The least work, in additions, that is worth handing to another thread.
constexpr int64_t kTaskWork = 1'000'000;
constexpr int64_t kTasksPerThread = 8, kMostPartialResults = 64;

const Source* SourceOf(const Array& array, const Arguments& arguments) {
  const bool has_one =
      array.kind == Array::kInput && !arguments.sources.empty() && arguments.sources[array.index];
  return has_one ? &arguments.sources[array.index] : nullptr;
}

bool IsBroadcast(const Plan& plan, int array) {
  return std::any_of(plan.passes.begin(), plan.passes.end(), [&](const Pass& pass) {
    return pass.size != plan.arrays[array].size &&
           std::any_of(pass.accesses.begin(), pass.accesses.end(),
                       [&](const Access& access) { return access.array == array; });
  });
}

template <class T>
class StageRunner {
 public:
  StageRunner(const Executable<T>& executable, const Stage& stage, const std::vector<char*>& memory,
              const Arguments& arguments)
      : executable_(executable),
        plan_(executable.plan),
        stage_(stage),
        memory_(memory),
        functions_(arguments.functions) {
    for (const int p : stage.passes) {
      for (const Access& access : plan_.passes[p].accesses) {
        const Source* source = SourceOf(plan_.arrays[access.array], arguments);
        if (source && !memory[access.array]) sources_[access.array] = source;
      }
    }
    int64_t widest = 1, block = sources_.empty() ? kBlockElements : kSourcedElements;
    for (const int p : stage.passes) {
      const auto& interpreter = executable.passes[p].interpreter;
      tiles_.push_back(interpreter ? interpreter->TileSize(functions_) : 0);
      if (interpreter) tile_room_ = std::max(tile_room_, interpreter->ScratchSize(tiles_.back()));
      if (interpreter && tiles_.back() < plan_.passes[p].size)
        block = hwy::RoundUpTo(block, tiles_.back());
      widest = std::max(widest, plan_.passes[p].size / stage.rows);
      most_accesses_ = std::max(most_accesses_, plan_.passes[p].accesses.size());
    }
    block_rows_ = std::clamp<int64_t>(block / widest, 1, stage.rows);
    for (const int p : stage.passes) PlaceArrays(plan_.passes[p]);
    for (const auto& [array, source] : sources_) PlaceInBlocks(array);
    SharePrefetches(widest * stage.rows);
  }

  std::string Run(const Workers& workers) {
    const int64_t blocks = hwy::DivCeil(stage_.rows, block_rows_),
                  tasks = CountTasks(blocks, workers);
    const Buffer<T> partial((tasks - 1) * partial_room_);
    (IsThreadSafe() ? workers : Workers()).for_each(tasks, [&](int64_t task) {
      RunTask(blocks * task / tasks, blocks * (task + 1) / tasks,
              task == 0 ? nullptr : partial.data() + (task - 1) * partial_room_);
    });
    for (int64_t task = 1; task < tasks; ++task) {
      for (const auto& [array, shared] : shared_) {
        T* const totals = reinterpret_cast<T*>(memory_[array]);
        const T* const terms = partial.data() + (task - 1) * partial_room_ + shared.offset;
        for (int64_t i = 0; i < plan_.arrays[array].size; ++i) {
          totals[i] = Combine(shared.reduction, totals[i], terms[i]);
        }
      }
    }
    return failure_;
  }

 private:
  // A reduction that spans rows. Each task but the first has a result of its own.
  struct Shared {
    int64_t offset;
    Reduction reduction;
  };

  // Room for the arguments of generated code.
  struct Patch {
    explicit Patch(size_t size) : indices(size), strides(size), addresses(size) {}
    std::vector<int64_t> indices, strides;
    std::vector<char*> addresses;
  };

  int64_t RowSize(int array) const { return plan_.arrays[array].size / stage_.rows; }

  void PlaceInBlocks(int array) {
    in_blocks_[array] = block_room_;
    block_room_ += hwy::RoundUpTo(block_rows_ * RowSize(array), 16);
  }

  void PlaceArrays(const Pass& pass) {
    for (const Access& access : pass.accesses) {
      const Array& array = plan_.arrays[access.array];
      if (access.kind == Access::kRead) continue;
      if (array.in_blocks) {
        PlaceInBlocks(access.array);
      } else if (access.kind == Access::kReduce && !SplitsByRows(pass, access, stage_.rows)) {
        shared_[access.array] = {partial_room_, access.reduction};
        partial_room_ += hwy::RoundUpTo(array.size, 16);
      }
    }
  }

  // Gives the slow passes the stage's large arrays to prefetch, as many as each can take.
  void SharePrefetches(int64_t large) {
    std::vector<int> arrays;
    for (const int p : stage_.passes) {
      for (const Access& access : plan_.passes[p].accesses) {
        const Array& array = plan_.arrays[access.array];
        if (large > kBlockElements && array.size == large && memory_[access.array] &&
            !std::count(arrays.begin(), arrays.end(), access.array)) {
          arrays.push_back(access.array);
        }
      }
    }
    if (!sources_.empty()) streamed_ = arrays;
    auto next = arrays.begin();
    for (const int p : stage_.passes) {
      const bool takes =
          next != arrays.end() && plan_.passes[p].size == large && IsSlow(plan_.passes[p]);
      const auto first = next;
      next += takes * std::min<int64_t>(kPrefetchStreams, arrays.end() - next);
      prefetched_.emplace_back(first, next);
    }
  }

  bool IsThreadSafe() const {
    return std::none_of(stage_.passes.begin(), stage_.passes.end(), [&](int p) {
      const std::vector<Step>& steps = plan_.passes[p].steps;
      return !functions_.empty() && std::any_of(steps.begin(), steps.end(), [&](const Step& step) {
        return step.kind == Step::kCall && functions_[step.index]->lock;
      });
    });
  }

  int64_t CountTasks(int64_t blocks, const Workers& workers) const {
    double work = 0, elements = 0;
    for (const int p : stage_.passes) {
      work += static_cast<double>(plan_.passes[p].size) * executable_.passes[p].cost;
      elements += plan_.passes[p].size;
    }
    // Partial results must not depend on the threads, and together they must stay small.
    const double most = partial_room_ > 0
                            ? std::min<double>(kMostPartialResults, elements / partial_room_ / 8)
                        : workers.count > 1 ? kTasksPerThread * workers.count
                                            : 1;
    return std::max(1.0, std::min<double>({most, work / kTaskWork, static_cast<double>(blocks)}));
  }

  void RunTask(int64_t first_block, int64_t end_block, T* partial) {
    const auto result_of = [&](int array, const Shared& shared) {
      return partial ? partial + shared.offset : reinterpret_cast<T*>(memory_[array]);
    };
    for (const auto& [array, shared] : shared_) {
      std::fill_n(result_of(array, shared), plan_.arrays[array].size, StartOf(shared.reduction));
    }
    const Buffer<T> scratch(block_room_ + tile_room_);
    std::vector<View> views(most_accesses_);
    Patch patch(most_accesses_ + kPrefetchStreams);
    for (int64_t block = first_block; block < end_block && !failed_; ++block) {
      const int64_t row = block * block_rows_, end_row = std::min(stage_.rows, row + block_rows_);
      FillSources(row, end_row, scratch.data());
      for (size_t k = 0; k < stage_.passes.size(); ++k) {
        const Pass& pass = plan_.passes[stage_.passes[k]];
        if (pass.size == 0) continue;
        for (size_t a = 0; a < pass.accesses.size(); ++a) {
          const Access& access = pass.accesses[a];
          const int array = access.array;
          View& view = views[a] = {memory_[array], 0, BytesOf<T>(plan_.arrays[array].storage)};
          if (const auto place = in_blocks_.find(array); place != in_blocks_.end()) {
            view.data = reinterpret_cast<char*>(scratch.data() + place->second);
            view.first = row * RowSize(array);
          }
          if (access.kind != Access::kReduce) continue;
          if (const auto shared = shared_.find(array); shared != shared_.end()) {
            view.data = reinterpret_cast<char*>(result_of(array, shared->second));
          } else {
            std::fill_n(reinterpret_cast<T*>(view.At(row * RowSize(array))),
                        (end_row - row) * RowSize(array), StartOf(access.reduction));
          }
        }
        const auto& ready = executable_.passes[stage_.passes[k]];
        const int64_t first = pass.size / stage_.rows * row,
                      end = pass.size / stage_.rows * end_row;
        if (ready.code) {
          RunCode(k, views.data(), first, end, patch);
          continue;
        }
        std::string fault = ready.interpreter->Run(views.data(), first, end, functions_, tiles_[k],
                                                   scratch.data() + block_room_);
        if (fault.empty()) continue;
        if (!failed_.exchange(true)) failure_ = std::move(fault);
        return;
      }
    }
  }

  // Memory would be idle while a source computes, so the block's arrays are fetched meanwhile.
  void FillSources(int64_t row, int64_t end_row, T* scratch) const {
    for (const auto& [array, source] : sources_) {
      const int64_t first = row * RowSize(array), end = end_row * RowSize(array);
      for (int64_t piece = first; piece < end; piece += kSourcedPiece) {
        const int64_t count = std::min(kSourcedPiece, end - piece);
        for (const int other : streamed_) {
          if (plan_.arrays[other].size != plan_.arrays[array].size) continue;
          const int64_t bytes = BytesOf<T>(plan_.arrays[other].storage);
          for (int64_t at = piece * bytes; at < (piece + count) * bytes; at += 64) {
            __builtin_prefetch(memory_[other] + at, 0, 2);
          }
        }
        (*source)(piece, count, scratch + in_blocks_.at(array) + (piece - first));
      }
    }
  }

  void RunCode(size_t k, const View* views, int64_t first, int64_t end, Patch& patch) const {
    const auto& ready = executable_.passes[stage_.passes[k]];
    const size_t count = plan_.passes[stage_.passes[k]].accesses.size();
    // Other passes need a whole block before this one runs again.
    const int64_t lead = stage_.passes.size() > 1 ? end - first : kAheadBytes / sizeof(T);
    ready.rows->ForEachPatch(
        first, end, kBlockElements, patch.indices.data(), [&](int64_t rows, int64_t columns) {
          for (size_t a = 0; a < count; ++a) {
            patch.addresses[a] = views[a].At(patch.indices[a]);
            patch.strides[a] = ready.rows->stride(a) * views[a].element_bytes;
          }
          for (size_t i = 0; i < kPrefetchStreams; ++i) {
            patch.addresses[count + i] = patch.addresses[0];
            patch.strides[count + i] = patch.strides[0];
            if (i >= prefetched_[k].size()) continue;
            const Array& array = plan_.arrays[prefetched_[k][i]];
            const int64_t bytes = BytesOf<T>(array.storage);
            patch.addresses[count + i] =
                memory_[prefetched_[k][i]] + std::min(first + lead, array.size) * bytes;
            patch.strides[count + i] = columns * bytes;
          }
          (*ready.code)(patch.addresses.data(), patch.strides.data(), rows, columns);
          first += rows * columns;
        });
  }

  const Executable<T>& executable_;
  const Plan& plan_;
  const Stage& stage_;
  const std::vector<char*>& memory_;
  const ForeignFunctions& functions_;
  std::vector<std::vector<int>> prefetched_;  // Arrays, for each of the stage's passes.
  std::vector<int64_t> tiles_;                // For each of the stage's passes.
  std::map<int, int64_t> in_blocks_;  // Arrays, and where they start in a task's scratch memory.
  std::map<int, Shared> shared_;
  std::map<int, const Source*> sources_;
  std::vector<int> streamed_;  // Arrays that are prefetched while the sources work.
  int64_t block_rows_, block_room_ = 0, tile_room_ = 0, partial_room_ = 0;
  size_t most_accesses_ = 0;
  std::atomic<bool> failed_ = false;
  std::string failure_;
};

}  // namespace

template <class T>
std::string Evaluate(const Executable<T>& executable, const Arguments& arguments,
                     const Workers& workers) {
  std::vector<char*> memory;
  std::vector<Buffer<T>> temporaries;
  for (const Array& array : executable.plan.arrays) {
    void* data = nullptr;
    if (const Source* source = SourceOf(array, arguments)) {
      if (array.size > 0 && IsBroadcast(executable.plan, memory.size())) {
        (*source)(0, array.size, data = temporaries.emplace_back(array.size).data());
      }
    } else if (array.kind == Array::kInput) {
      data = const_cast<void*>(arguments.inputs[array.index]);
    } else if (array.kind == Array::kOutput) {
      data = arguments.outputs[array.index];
    } else if (!array.in_blocks) {
      data = temporaries.emplace_back(array.size).data();
      if (array.kind == Array::kScalar) *static_cast<T*>(data) = array.scalar;
    }
    memory.push_back(static_cast<char*>(data));
  }
  for (const Stage& stage : executable.plan.stages) {
    std::string fault = StageRunner<T>(executable, stage, memory, arguments).Run(workers);
    if (!fault.empty()) return fault;
  }
  return "";
}

template std::string Evaluate(const Executable<float>&, const Arguments&, const Workers&);
template std::string Evaluate(const Executable<double>&, const Arguments&, const Workers&);

}  // namespace tf_plugin
