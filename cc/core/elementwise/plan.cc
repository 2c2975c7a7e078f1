#include "cc/core/elementwise/plan.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace tf_plugin {
namespace {

std::string Describe(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

bool BroadcastInto(Shape& shape, const Shape& other) {
  if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  auto size = shape.rbegin();
  for (auto theirs = other.rbegin(); theirs != other.rend(); ++theirs, ++size) {
    if (*size == 1) *size = *theirs;
    if (*theirs != 1 && *theirs != *size) return false;
  }
  return true;
}

// Returns the number of elements, or -1 if no memory could hold them.
int64_t SizeOf(const Shape& shape) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return 0;
  int64_t size = 1;
  for (const int64_t axis : shape) {
    if (__builtin_mul_overflow(size, axis, &size) || size > int64_t{1} << 56) return -1;
  }
  return size;
}

Shape WithoutLeadingOnes(const Shape& shape) {
  return {std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n != 1; }), shape.end()};
}

class Planner {
 public:
  Planner(const Region& region, Plan& plan)
      : code_(region.instructions), outputs_(region.outputs), values_(code_.size()), plan_(plan) {}

  std::string FindShapes(const std::vector<Shape>& input_shapes) {
    for (size_t i = 0; i < code_.size(); ++i) {
      const Instruction& instruction = code_[i];
      Value& value = values_[i];
      if (instruction.kind == Instruction::kInput) value.shape = input_shapes[instruction.index];
      for (const int32_t operand : instruction.operands) {
        const Shape before = value.shape;
        if (!BroadcastInto(value.shape, values_[operand].shape)) {
          return "Incompatible shapes: " + Describe(before) + " vs. " +
                 Describe(values_[operand].shape);
        }
      }
      if (SizeOf(value.shape) < 0) return "the shape " + Describe(value.shape) + " is too large";
      // Leading axes of size 1 move no element, so shapes that differ only in those share a pass.
      value.space = WithoutLeadingOnes(value.shape);
      value.source = i;
      const bool sums = instruction.kind == Instruction::kSumTo;
      if (sums) value.shape = values_[instruction.operands[1]].shape;
      if ((sums || instruction.kind == Instruction::kBroadcastLike) &&
          value.space == WithoutLeadingOnes(value.shape) &&
          value.space == SpaceOf(instruction.operands[0])) {
        value.source = values_[instruction.operands[0]].source;
      }
      for (size_t k = 0; k < instruction.value_operands(); ++k) {
        const int32_t operand = Operand(i, k);
        value.round = std::max(value.round, values_[operand].round + IsSum(operand));
      }
    }
    for (const int32_t output : outputs_) plan_.output_shapes.push_back(values_[output].shape);
    return "";
  }

  void FindPasses(const std::vector<bool>& bool_inputs, const std::vector<bool>& bool_outputs) {
    for (const int32_t output : outputs_) values_[values_[output].source].needed = true;
    for (size_t i = code_.size(); i-- > 0;) {
      if (!values_[i].needed) continue;
      if (IsGiven(i)) {
        const bool input = code_[i].kind == Instruction::kInput;
        values_[i].array = AddArray(
            {input ? Array::kInput : Array::kConstant, input ? code_[i].index : static_cast<int>(i),
             SizeOf(values_[i].shape), input && bool_inputs[code_[i].index]});
        continue;
      }
      work_[KeyOf(values_[i].round, values_[i].space)].values.push_back(i);
      for (size_t k = 0; k < code_[i].value_operands(); ++k) values_[Operand(i, k)].needed = true;
    }
    for (size_t k = 0; k < outputs_.size(); ++k) {
      const int32_t i = values_[outputs_[k]].source;
      const int array = AddArray(
          {Array::kOutput, static_cast<int>(k), SizeOf(values_[i].shape), bool_outputs[k]});
      if (values_[i].array < 0 && !bool_outputs[k]) {
        values_[i].array = array;
      } else {
        work_[KeyOf(values_[i].round + IsSum(i), SpaceOf(i))].stores.push_back({i, array});
      }
    }
    for (auto& [key, work] : work_) {
      std::reverse(work.values.begin(), work.values.end());
      const auto keep_if_elsewhere = [&, &key = key](int32_t i) {
        if (values_[i].array < 0 &&
            (IsSum(i) || KeyOf(values_[i].round, values_[i].space) != key)) {
          values_[i].array = AddArray({Array::kTemporary, 0, SizeOf(values_[i].shape), false});
        }
      };
      ForEachRead(work, [&](int32_t, int32_t read) { keep_if_elsewhere(read); });
    }
    for (const auto& [key, work] : work_) {
      for (const int32_t i : work.values) {
        if (IsSum(i)) plan_.sums.push_back(values_[i].array);
      }
      if (SizeOf(std::get<Shape>(key)) > 0)
        plan_.passes.push_back(MakePass(std::get<Shape>(key), work));
    }
  }

 private:
  struct Value {
    Shape shape;
    Shape space;     // The shape of the pass that computes this value.
    int32_t source;  // This value, or an earlier one that it equals.
    int round = 0;   // How many sums must end, one after another, before it can start.
    int array = -1;
    bool needed = false;
  };
  struct Work {
    std::vector<int32_t> values;
    std::vector<std::pair<int32_t, int>> stores;  // A value, and an output's array.
  };
  // Within a round, a value reads only those that have its shape or fewer long axes.
  using Key = std::tuple<int, int64_t, Shape>;
  static constexpr int32_t kToTheEnd = kMostInstructions;

  static Key KeyOf(int round, const Shape& space) {
    return {round, space.size() - std::count(space.begin(), space.end(), 1), space};
  }
  Shape SpaceOf(int32_t i) const { return WithoutLeadingOnes(values_[i].shape); }
  int32_t Operand(int32_t i, size_t k) const { return values_[code_[i].operands[k]].source; }
  bool IsSum(int32_t i) const { return code_[i].kind == Instruction::kSumTo; }
  bool IsGiven(int32_t i) const { return code_[i].operands.empty(); }

  int AddArray(const Array& array) {
    plan_.arrays.push_back(array);
    return static_cast<int>(plan_.arrays.size()) - 1;
  }

  template <class Read>
  void ForEachRead(const Work& work, const Read& read) const {
    for (const int32_t i : work.values) {
      for (size_t k = 0; k < code_[i].value_operands(); ++k) read(i, Operand(i, k));
    }
    for (const auto& store : work.stores) read(kToTheEnd, store.first);
  }

  Pass MakePass(const Shape& space, const Work& work) const {
    Pass pass{SizeOf(space)};
    std::map<int32_t, int32_t> last_reader;
    ForEachRead(work, [&](int32_t reader, int32_t read) { last_reader[read] = reader; });
    std::map<int32_t, Place> places;
    std::vector<int> free_slots;
    const auto new_slot = [&] {
      if (free_slots.empty()) return Place{true, pass.slots++};
      const Place place{true, free_slots.back()};
      free_slots.pop_back();
      return place;
    };
    const auto fetch = [&](int32_t i) {
      if (places.count(i)) return places[i];
      const int array = values_[i].array;
      if (SpaceOf(i) == space && !plan_.arrays[array].is_bool) return places[i] = {false, array};
      const bool scalar = plan_.arrays[array].size == 1;
      if (scalar) last_reader[i] = kToTheEnd;
      places[i] = scalar ? Place{true, pass.slots++} : new_slot();
      (scalar ? pass.once : pass.steps)
          .push_back({Step::kLoad, places[i], array, Broadcast(values_[i].shape, space)});
      return places[i];
    };

    for (const int32_t i : work.values) {
      Step step{Step::kCompute};
      for (size_t k = 0; k < code_[i].value_operands(); ++k)
        step.operands.push_back(fetch(Operand(i, k)));
      if (IsSum(i)) {
        step = {Step::kAccumulate, step.operands[0], values_[i].array,
                Broadcast(values_[i].shape, space)};
      } else {
        // The result gets its slot before any operand's is freed, because a backend need not work
        // in place.
        places[i] = step.place = values_[i].array < 0 ? new_slot() : Place{false, values_[i].array};
        step.instruction = i;
      }
      pass.steps.push_back(std::move(step));
      for (size_t k = 0; k < code_[i].value_operands(); ++k) {
        const int32_t operand = Operand(i, k);
        if (last_reader[operand] != i || !places[operand].in_slot) continue;
        free_slots.push_back(places[operand].index);
        last_reader[operand] = kToTheEnd;  // Do not free a repeated operand twice.
      }
    }
    for (const auto& [i, array] : work.stores) {
      const Place place = fetch(i);
      pass.steps.push_back({Step::kStore, place, array});
    }
    for (const auto& [i, place] : places) {
      if (!place.in_slot) pass.streams.insert(pass.streams.begin(), place.index);
    }
    return pass;
  }

  const std::vector<Instruction>& code_;
  const std::vector<int32_t>& outputs_;
  std::vector<Value> values_;
  std::map<Key, Work> work_;
  Plan& plan_;
};

}  // namespace

std::string MakePlan(const Region& region, const std::vector<Shape>& input_shapes,
                     const std::vector<bool>& bool_inputs, const std::vector<bool>& bool_outputs,
                     Plan& plan) {
  plan = {};
  Planner planner(region, plan);
  const std::string fault = planner.FindShapes(input_shapes);
  if (fault.empty()) planner.FindPasses(bool_inputs, bool_outputs);
  return fault;
}

}  // namespace tf_plugin
