#include "cc/core/elementwise/plan.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "cc/core/elementwise/operations.h"
#include "cc/core/elementwise/shapes.h"
#include "cc/core/elementwise/stages.h"

namespace tf_plugin {
namespace {

Shape WithoutLeadingOnes(const Shape& shape) {
  return {std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n != 1; }), shape.end()};
}

class Planner {
 public:
  Planner(const Region& region, const Signature& signature, const std::vector<ValueShapes>& shapes,
          Plan& plan)
      : code_(region.instructions),
        outputs_(region.outputs),
        signature_(signature),
        shapes_(shapes),
        values_(code_.size()),
        plan_(plan) {}

  void FindPasses() {
    FindEarliestRounds();
    DelayUntilNeeded();
    for (size_t i = 0; i < code_.size(); ++i) {
      if (values_[i].needed && IsComputed(i)) work_[KeyOf(i)].values.push_back(i);
    }
    PlaceOutputs();
    for (const auto& [key, work] : work_) {
      const auto keep_if_elsewhere = [&, &key = key](int32_t read) {
        if (code_[read].kind == Instruction::kConstant) return;
        if (!IsComputed(read) || code_[read].reduces() || KeyOf(read) != key) Keep(Stored(read));
      };
      for (const int32_t i : work.values) {
        for (size_t k = 0; k < code_[i].value_operands(); ++k) keep_if_elsewhere(Operand(i, k));
      }
      for (const auto& store : work.stores) keep_if_elsewhere(store.first);
    }
    for (const auto& [key, work] : work_)
      plan_.passes.push_back(MakePass(std::get<Shape>(key), work));
  }

 private:
  struct Value {
    // Leading axes of size 1 move no element, so they are left out of both shapes.
    Shape shape;
    Shape space;     // The shape of the pass that computes this value.
    int32_t source;  // This value, or an earlier one that it equals.
    int32_t stored;  // This value, or an earlier one with the same elements in another shape.
    int round = 0;   // How many passes must end, one after another, before its own can start.
    int array = -1;
    bool needed = false;
  };
  struct Work {
    std::vector<int32_t> values;
    std::vector<std::pair<int32_t, int>> stores;  // A value, and an output's array.
  };
  // Within a round, a value reads only those that have its shape or fewer long axes.
  using Key = std::tuple<int, int64_t, Shape>;

  static Key KeyOf(int round, const Shape& space) {
    return {round, space.size() - std::count(space.begin(), space.end(), 1), space};
  }
  Key KeyOf(int32_t i) const { return KeyOf(values_[i].round, values_[i].space); }
  int32_t Operand(int32_t i, size_t k) const { return values_[code_[i].operands[k]].source; }
  int32_t Stored(int32_t i) const { return values_[i].stored; }
  bool IsComputed(int32_t i) const { return code_[i].value_operands() > 0 && !code_[i].reshapes(); }

  // Whether the pass that computes a value must end before the value can be read.
  bool ReadLater(int32_t i) const {
    return IsComputed(Stored(i)) && (Stored(i) != i || code_[i].reduces());
  }
  int RoundOfReading(int32_t i) const { return values_[Stored(i)].round + ReadLater(i); }

  void FindEarliestRounds() {
    for (size_t i = 0; i < code_.size(); ++i) {
      const Instruction& instruction = code_[i];
      Value& value = values_[i];
      value.shape = WithoutLeadingOnes(shapes_[i].result);
      value.space = instruction.reduces() ? WithoutLeadingOnes(shapes_[i].operands) : value.shape;
      value.source = value.stored = i;
      for (size_t k = 0; k < instruction.value_operands(); ++k) {
        value.round = std::max(value.round, RoundOfReading(Operand(i, k)));
      }
      if (instruction.reshapes()) value.stored = Stored(Operand(i, 0));
      const bool keeps_values = instruction.reshapes() || instruction.reduces() ||
                                instruction.kind == Instruction::kBroadcastLike;
      if (keeps_values && value.space == value.shape &&
          value.shape == values_[Operand(i, 0)].shape) {
        value.source = Operand(i, 0);
      }
    }
  }

  // A value that is computed in the round of its first user often need not be stored.
  void DelayUntilNeeded() {
    constexpr int kNoUser = kMostInstructions + 1;
    std::vector<int> latest(code_.size(), kNoUser);
    for (size_t k = 0; k < outputs_.size(); ++k) {
      values_[Stored(values_[outputs_[k]].source)].needed |=
          signature_.outputs[k] != Storage::kUnused;
    }
    for (size_t i = code_.size(); i-- > 0;) {
      if (!values_[i].needed || !IsComputed(i)) continue;
      if (!code_[i].reduces() && latest[i] != kNoUser) values_[i].round = latest[i];
      for (size_t k = 0; k < code_[i].value_operands(); ++k) {
        const int32_t read = Operand(i, k), stored = Stored(read);
        values_[stored].needed = true;
        latest[stored] = std::min(latest[stored], values_[i].round - ReadLater(read));
      }
    }
  }

  void PlaceOutputs() {
    for (size_t k = 0; k < outputs_.size(); ++k) {
      const int32_t i = Stored(values_[outputs_[k]].source);
      const Storage storage = signature_.outputs[k];
      if (storage == Storage::kUnused) continue;
      const int array =
          AddArray({Array::kOutput, static_cast<int>(k), SizeOf(values_[i].shape), storage});
      if (IsComputed(i) && values_[i].array < 0 && storage == Storage::kWide) {
        values_[i].array = array;
      } else {
        work_[KeyOf(RoundOfReading(i), values_[i].shape)].stores.push_back({i, array});
      }
    }
  }

  int AddArray(const Array& array) {
    plan_.arrays.push_back(array);
    return static_cast<int>(plan_.arrays.size()) - 1;
  }

  void Keep(int32_t i) {
    if (values_[i].array >= 0) return;
    const Instruction& instruction = code_[i];
    Array array{Array::kTemporary, instruction.index, SizeOf(values_[i].shape)};
    if (instruction.kind == Instruction::kInput) {
      array.kind = Array::kInput;
      array.storage = signature_.inputs[instruction.index];
    } else if (instruction.kind == Instruction::kAxesSize) {
      // It is not a constant of the pass, or each shape would need code of its own.
      array.kind = Array::kScalar;
      array.scalar = 1;
      const Shape& sizes = shapes_[i].operands;
      for (size_t back = 0; back < sizes.size(); ++back) {
        if (instruction.axes >> back & 1) array.scalar *= sizes[sizes.size() - 1 - back];
      }
    }
    values_[i].array = AddArray(array);
  }

  Pass MakePass(const Shape& space, const Work& work) const {
    Pass pass{space, SizeOf(space)};
    std::map<int32_t, int> steps;
    const auto add_step = [&](Step step) {
      pass.steps.push_back(std::move(step));
      return static_cast<int>(pass.steps.size()) - 1;
    };
    const auto add_access = [&](Access::Kind kind, int32_t i, int array, int step) {
      const Broadcast broadcast = pass.size > 0 ? Broadcast(values_[i].shape, space) : Broadcast();
      pass.accesses.push_back({kind, array, values_[i].shape, broadcast, code_[i].reduction, step});
      return static_cast<int>(pass.accesses.size()) - 1;
    };
    const auto fetch = [&](int32_t i) {
      if (steps.count(i)) return steps[i];
      if (code_[i].kind == Instruction::kConstant) {
        return steps[i] = add_step({Step::kConstant, 0, code_[i].constant});
      }
      const int access = add_access(Access::kRead, i, values_[Stored(i)].array, pass.steps.size());
      return steps[i] = add_step({Step::kRead, access});
    };

    for (const int32_t i : work.values) {
      const Instruction& instruction = code_[i];
      std::vector<int> operands;
      for (size_t k = 0; k < instruction.value_operands(); ++k)
        operands.push_back(fetch(Operand(i, k)));
      if (instruction.reduces()) {
        add_access(Access::kReduce, i, values_[i].array, operands[0]);
        continue;
      }
      const Step::Kind kind =
          instruction.kind == Instruction::kCall ? Step::kCall : Step::kOperation;
      steps[i] = instruction.kind == Instruction::kBroadcastLike
                     ? operands[0]
                     : add_step({kind, instruction.index, 0, operands});
      if (values_[i].array >= 0) add_access(Access::kWrite, i, values_[i].array, steps[i]);
    }
    for (const auto& [i, array] : work.stores) add_access(Access::kWrite, i, array, fetch(i));
    return pass;
  }

  const std::vector<Instruction>& code_;
  const std::vector<int32_t>& outputs_;
  const Signature& signature_;
  const std::vector<ValueShapes>& shapes_;
  std::vector<Value> values_;
  std::map<Key, Work> work_;
  Plan& plan_;
};

}  // namespace

bool IsSlow(const Pass& pass) {
  return std::any_of(pass.steps.begin(), pass.steps.end(), [](const Step& step) {
    return step.kind == Step::kOperation &&
           Operations<float>(InstructionSet::kBaseline)[step.index].slow;
  });
}

std::string MakePlan(const Region& region, const Signature& signature,
                     const std::vector<Shape>& input_shapes, Plan& plan) {
  plan = {};
  std::vector<ValueShapes> shapes;
  if (std::string fault = FindShapes(region, input_shapes, shapes); !fault.empty()) return fault;
  for (const int32_t output : region.outputs) plan.output_shapes.push_back(shapes[output].result);
  Planner(region, signature, shapes, plan).FindPasses();
  FindStages(plan);
  return "";
}

}  // namespace tf_plugin
