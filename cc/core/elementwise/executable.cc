#include "cc/core/elementwise/executable.h"

#include "cc/core/elementwise/stages.h"

namespace tf_plugin {
namespace {

constexpr int64_t kSlowCost = 20, kAccessCost = 4;
// The compiler's time grows faster than the code does.
constexpr int64_t kMostCompiledCost = 4000;
// Generated code spends a whole vector on a row, but the interpreter's tiles span rows.
constexpr int64_t kLeastColumns = 8, kMostNarrowElements = 1024;

int64_t CostOf(int operation) {
  return Operations<float>(InstructionSet::kBaseline)[operation].slow ? kSlowCost : 1;
}

int64_t CostOf(const Pass& pass) {
  int64_t cost = kAccessCost * pass.accesses.size();
  for (const Step& step : pass.steps) {
    cost += step.kind == Step::kOperation ? CostOf(step.index)
            : step.kind == Step::kCall    ? kSlowCost
                                          : 0;
  }
  return cost;
}

// A few quick ops on what reductions have left take longer to compile than they ever will to run.
// `reduced` has the arrays that are known to be such results, and is kept up to date.
bool IsSlight(const Pass& pass, std::vector<bool>& reduced) {
  bool slight = !IsSlow(pass);
  for (const Access& access : pass.accesses) {
    slight &= access.kind != Access::kRead || reduced[access.array] || access.shape.empty();
  }
  for (const Access& access : pass.accesses) {
    if (access.kind != Access::kRead)
      reduced[access.array] = slight || access.kind == Access::kReduce;
  }
  return slight;
}

}  // namespace

std::string WhyInterpreted(const Region& region) {
  if (!region.calls.empty()) return "it calls a backend";
  int64_t cost = kSlowCost * region.outputs.size();
  for (const Instruction& instruction : region.instructions) {
    cost += instruction.kind == Instruction::kOperation ? CostOf(instruction.index)
            : instruction.kind == Instruction::kInput || instruction.kind == Instruction::kReduce
                ? kSlowCost
                : 1;
  }
  return cost > kMostCompiledCost ? "it is too large to compile" : "";
}

template <class T>
std::string Executable<T>::Prepare(const Region& region, const Signature& signature,
                                   const std::vector<Shape>& shapes, InstructionSet instruction_set,
                                   CodeCache* cache) {
  if (std::string fault = MakePlan(region, signature, shapes, plan); !fault.empty()) return fault;
  overwritable_inputs = OverwritableInputs(plan);
  const bool generates = cache && cache->has_compiler() && WhyInterpreted(region).empty();
  std::vector<bool> reduced(plan.arrays.size());
  for (const Pass& pass : plan.passes) {
    ReadyPass& ready = passes.emplace_back();
    ready.cost = CostOf(pass);
    if (!IsSlight(pass, reduced) && generates && !awaits_code && pass.size > 1) {
      const Rows& rows = ready.rows.emplace(pass);
      std::vector<Stream> streams;
      for (const Access& access : pass.accesses) {
        streams.push_back({plan.arrays[access.array].storage, rows.moves(streams.size())});
      }
      const CodeCache::Code code = cache->Find(KeyOfCode<T>(pass, streams, instruction_set), [&] {
        return Generate<T>(pass, streams, instruction_set);
      });
      awaits_code = !code;
      if (code && *code && (rows.columns() >= kLeastColumns || pass.size <= kMostNarrowElements)) {
        ready.code = code;
      }
    }
    if (!ready.code && pass.size > 0) ready.interpreter.emplace(plan, pass, instruction_set);
  }
  return "";
}

template struct Executable<float>;
template struct Executable<double>;

}  // namespace tf_plugin
