#include "cc/core/elementwise/generator.h"

#include "cc/core/elementwise/operations.h"
#include "cc/core/elementwise/traced_vectors.h"

// This must follow traced_vectors.h.
#include "cc/core/elementwise/formulas-inl.h"

namespace tf_plugin::N_TRACED {
namespace {

using hn::Vector;

// SSE2 cannot convert float16, and the process may lack the functions that LLVM would call.
Vector<float> FromFloat16(const Vector<uint16_t>& stored) {
  IrBuilder& ir = hn::Ir();
  const hn::Tag<float> d;
  const hn::Tag<uint32_t> du;
  if (!hn::IsBaseline()) {
    const std::string half = Join("<", ir.lanes, " x half>");
    const std::string value = ir.Do("bitcast ", stored.Typed(), " to ", half);
    return {ir.Do("fpext ", half, " ", value, " to ", hn::VectorType<float>())};
  }
  const auto bits = hn::Convert<uint32_t>("zext", stored),
             size = hn::And(bits, hn::Set(du, 0x7FFF));
  const auto bias = hn::IfThenElse(hn::Lt(size, hn::Set(du, 0x7C00)), hn::Set(du, 112 << 23),
                                   hn::Set(du, 224 << 23));
  const auto tiny = hn::Mul(hn::Convert<float>("sitofp", size), hn::Set(d, 0x1p-24));
  const auto normal = hn::BitCast(d, hn::Add(hn::ShiftLeft<13>(size), bias));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, hn::Set(du, 0x400)), tiny, normal),
                           hn::BitCast(d, hn::ShiftLeft<16>(bits)));
}

Vector<uint16_t> ToFloat16(const Vector<float>& x) {
  IrBuilder& ir = hn::Ir();
  const hn::Tag<float> d;
  const hn::Tag<uint32_t> du;
  if (!hn::IsBaseline()) {
    const std::string half = Join("<", ir.lanes, " x half>");
    const std::string value = ir.Do("fptrunc ", x.Typed(), " to ", half);
    return {ir.Do("bitcast ", half, " ", value, " to ", hn::VectorType<uint16_t>())};
  }
  const auto size = hn::Abs(RoundToFloat16(d, x));
  const auto bias =
      hn::IfThenElse(hn::IsFinite(size), hn::Set(du, 112 << 10), hn::Set(du, 224 << 10));
  const auto tiny = hn::Convert<uint32_t>("fptosi", hn::Mul(size, hn::Set(d, 0x1p24)));
  const auto normal = hn::Sub(hn::ShiftRight<13>(hn::BitCast(du, size)), bias);
  const auto sign = hn::ShiftRight<16>(hn::BitCast(du, hn::And(x, hn::SignBit(d))));
  return hn::Convert<uint16_t>(
      "trunc", hn::Or(hn::IfThenElse(hn::Lt(size, hn::Set(d, 0x1p-14)), tiny, normal), sign));
}

template <class T>
class Generator {
 public:
  Generator(const Pass& pass, const std::vector<Stream>& streams, InstructionSet set)
      : pass_(pass),
        streams_(streams),
        ir_(set, VectorBytes(set) / sizeof(T)),
        state_(streams.size() + kPrefetchStreams) {}

  std::string Module() {
    ir_.Line(
        "define void @kernel(ptr %addresses, ptr %strides, i64 %rows, i64 %columns) nounwind "
        "\"min-legal-vector-width\"=\"512\" \"prefer-vector-width\"=\"512\" {");
    Enter();
    StartRow();
    StartVector();
    Read();
    if (IsSlow(pass_)) Prefetch();
    ComputeSteps();
    Write();
    EndRow();
    ir_.Line("}");
    return ir_.text();
  }

 private:
  using V = Vector<T>;
  struct State {
    std::string start, stride, row, address;
    V value;  // What was read, or what a reduction along the row has so far.
    V next;   // That reduction after this vector.
  };

  // Below AVX-512 a vector fills two registers, which hides the latency of a polynomial's chain.
  static int VectorBytes(InstructionSet set) { return set >= InstructionSet::kAvx2 ? 64 : 32; }

  template <class Body>
  void ForEach(Access::Kind kind, bool moves, const Body& body) {
    for (size_t a = 0; a < streams_.size(); ++a) {
      if (pass_.accesses[a].kind == kind && streams_[a].moves == moves) body(a, state_[a]);
    }
  }

  void Enter() {
    ir_.StartBlock("%entry");
    ir_.Line("%first = alloca ", hn::VectorType<T>(), ", align 16");
    ir_.Line("%second = alloca ", hn::VectorType<T>(), ", align 16");
    for (size_t a = 0; a < state_.size(); ++a) {
      state_[a].start =
          ir_.Do("load ptr, ptr ", ir_.Do("getelementptr ptr, ptr %addresses, i64 ", a));
      state_[a].stride =
          ir_.Do("load i64, ptr ", ir_.Do("getelementptr i64, ptr %strides, i64 ", a));
    }
    ir_.Line("br label %row_start");
  }

  void StartRow() {
    ir_.StartBlock("%row_start");
    ir_.Line("%row = phi i64 [0, %entry], [%next_row, %row_end]");
    for (State& state : state_) {
      state.row = ir_.Do("getelementptr i8, ptr ", state.start, ", i64 ",
                         ir_.Do("mul i64 %row, ", state.stride));
    }
    ForEach(Access::kRead, false, [&](size_t a, State& state) { state.value = LoadOne(a); });
    ir_.Line("br label %vector_start");
  }

  void StartVector() {
    ir_.StartBlock("%vector_start");
    ir_.Line("%column = phi i64 [0, %row_start], [%next_column, %vector_end]");
    ForEach(Access::kReduce, false, [&](size_t a, State& state) {
      state.next = {ir_.NewName()};
      state.value = {ir_.Do("phi ", hn::VectorType<T>(), " [", Start(a).name, ", %row_start], [",
                            state.next.name, ", %vector_end]")};
    });
    for (size_t a = 0; a < streams_.size(); ++a) {
      state_[a].address =
          ir_.Do("getelementptr ", StoredType(a), ", ptr ", state_[a].row, ", i64 %column");
    }
    ir_.Line("%next_column = add i64 %column, ", ir_.lanes);
    ir_.Line("%whole = icmp sle i64 %next_column, %columns");
  }

  // Writes `body(mask)` twice: for a whole vector, with no mask, and for the end of a row. The
  // mathematics between the reads and the writes is shared, which halves the time to compile.
  // Each of `results` is given what the body put in its place in the vector that it returns.
  template <class Body>
  void WholeOrMasked(const std::string& after, const std::vector<V>& results, const Body& body) {
    const std::string whole = ir_.NewName(), masked = ir_.NewName();
    ir_.Line("br i1 %whole, label ", whole, ", label ", masked,
             ", !prof !{!\"branch_weights\", i32 30, i32 1}");
    std::vector<V> first, second;
    ir_.Branch(whole, after, [&] { first = body(hn::Set(hn::Tag<bool>(), true)); });
    ir_.Branch(masked, after, [&] {
      const std::string left = ir_.Do("trunc i64 ", ir_.Do("sub i64 %columns, %column"), " to i32");
      second = body(hn::Lt(LaneNumbers(0), Splat<uint32_t>(left)));
    });
    ir_.StartBlock(after);
    for (size_t i = 0; i < results.size(); ++i) {
      ir_.Line(results[i].name, " = phi ", hn::VectorType<T>(), " [", first[i].name, ", ", whole,
               "], [", second[i].name, ", ", masked, "]");
    }
  }

  void Read() {
    std::vector<V> results;
    ForEach(Access::kRead, true,
            [&](size_t, State& state) { results.push_back(state.value = {ir_.NewName()}); });
    WholeOrMasked("%compute", results, [&](const hn::Truth& mask) {
      std::vector<V> values;
      ForEach(Access::kRead, true, [&](size_t a, State&) { values.push_back(Load(a, mask)); });
      return values;
    });
  }

  void Prefetch() {
    for (size_t a = streams_.size(); a < state_.size(); ++a) {
      const std::string address =
          ir_.Do("getelementptr ", hn::LaneType<T>(), ", ptr ", state_[a].row, ", i64 %column");
      ir_.Line("call void @llvm.prefetch(ptr ", address, ", i32 0, i32 2, i32 1)");
    }
  }

  static V Apply(int operation, const V& x, const V& y, const V& z) {
#define TF_PLUGIN_LIST(name, ...) Formula_##name<hn::Tag<T>>,
    static constexpr V (*kFormulas[])(hn::Tag<T>, V, V, V) = {TF_PLUGIN_OPERATIONS(TF_PLUGIN_LIST)};
    return kFormulas[operation]({}, x, y, z);
  }

  void ComputeSteps() {
    for (const Step& step : pass_.steps) {
      const auto operand = [&](size_t k) {
        return steps_[step.operands[std::min(k, step.operands.size() - 1)]];
      };
      steps_.push_back(step.kind == Step::kRead ? state_[step.index].value
                       : step.kind == Step::kConstant
                           ? hn::Set(kTag, step.constant)
                           : Apply(step.index, operand(0), operand(1), operand(2)));
    }
  }

  void Write() {
    std::vector<V> results;
    ForEach(Access::kReduce, false, [&](size_t, State& state) { results.push_back(state.next); });
    WholeOrMasked("%vector_end", results, [&](const hn::Truth& mask) {
      const auto value = [&](size_t a) { return steps_[pass_.accesses[a].step]; };
      ForEach(Access::kWrite, true, [&](size_t a, State&) { Store(a, value(a), mask); });
      ForEach(Access::kReduce, true,
              [&](size_t a, State&) { Store(a, Combine(a, Load(a, mask), value(a)), mask); });
      std::vector<V> totals;
      ForEach(Access::kReduce, false, [&](size_t a, State& state) {
        totals.push_back(Combine(a, state.value, hn::IfThenElse(mask, value(a), Start(a))));
      });
      return totals;
    });
    ir_.Line("br i1 ", ir_.Do("icmp slt i64 %next_column, %columns"),
             ", label %vector_start, label %row_end");
  }

  void EndRow() {
    ir_.StartBlock("%row_end");
    ForEach(Access::kReduce, false, [&](size_t a, State& state) {
      V total = state.next;
      for (int flip = ir_.lanes / 2; flip > 0; flip /= 2) {
        const V other{ir_.Do("shufflevector ", total.Typed(), ", ", total.Typed(), ", ",
                             LaneNumbers(flip).Typed())};
        total = Combine(a, total, other);
      }
      total = Combine(a, LoadOne(a), total);
      ir_.Line("store ", hn::LaneType<T>(), " ",
               ir_.Do("extractelement ", total.Typed(), ", i32 0"), ", ptr ", state.row);
    });
    ir_.Line("%next_row = add i64 %row, 1");
    ir_.Line("br i1 ", ir_.Do("icmp slt i64 %next_row, %rows"), ", label %row_start, label %exit");
    ir_.StartBlock("%exit");
    ir_.Line("ret void");
  }

  V Start(size_t a) const { return hn::Set(kTag, StartOf(pass_.accesses[a].reduction)); }
  V Combine(size_t a, const V& x, const V& y) const {
    return Apply(OperationOf(pass_.accesses[a].reduction), x, y, y);
  }

  Vector<uint32_t> LaneNumbers(int flipped_bits) const {
    std::string text;
    for (int i = 0; i < ir_.lanes; ++i) text += Join(i == 0 ? "<" : ", ", "i32 ", i ^ flipped_bits);
    return {text + ">"};
  }

  template <class Lane>
  Vector<Lane> Splat(const std::string& scalar) {
    const Vector<Lane> one{ir_.Do("insertelement ", hn::VectorType<Lane>(), " poison, ",
                                  hn::LaneType<Lane>(), " ", scalar, ", i32 0")};
    return {ir_.Do("shufflevector ", one.Typed(), ", ", one.Typed(), ", ",
                   hn::Zero(hn::Tag<uint32_t>()).Typed())};
  }

  std::string StoredType(size_t a) const {
    const Storage storage = streams_[a].storage;
    return storage == Storage::kWide ? hn::LaneType<T>() : Join("i", 8 * BytesOf<T>(storage));
  }

  // Converts what `load(tag)` gives, where the tag is for the lanes as they lie in memory.
  template <class Loader>
  V Widened(size_t a, const Loader& load) {
    const Storage storage = streams_[a].storage;
    if (storage == Storage::kBool) {
      const hn::Tag<uint8_t> bytes;
      return hn::IfThenZeroElse(hn::Eq(load(bytes), hn::Zero(bytes)), hn::Set(kTag, 1));
    }
    if constexpr (sizeof(T) == 4) {
      const hn::Tag<uint16_t> halves;
      if (storage == Storage::kFloat16) return FromFloat16(load(halves));
      if (storage == Storage::kBfloat16) {
        return hn::BitCast(kTag, hn::ShiftLeft<16>(hn::Convert<uint32_t>("zext", load(halves))));
      }
    }
    return load(kTag);
  }

  V LoadOne(size_t a) {
    return Widened(a, [&](auto d) {
      return Splat<hn::TFromD<decltype(d)>>(
          ir_.Do("load ", StoredType(a), ", ptr ", state_[a].row));
    });
  }

  V Load(size_t a, const hn::Truth& mask) {
    return Widened(a, [&](auto d) -> hn::Vec<decltype(d)> {
      const std::string type = hn::VectorType<hn::TFromD<decltype(d)>>(),
                        &address = state_[a].address;
      if (mask.constant) return {ir_.Do("load ", type, ", ptr ", address, ", align 1")};
      // Before LLVM 22 the alignment is an operand. Later versions still read that form.
      return {ir_.Do("call ", type, " @llvm.masked.load(ptr ", address, ", i32 1, ", mask.Typed(),
                     ", ", hn::Zero(d).Typed(), ")")};
    });
  }

  // Returns the typed vector that lies in memory for `value`.
  std::string Narrowed(size_t a, const V& value) {
    const Storage storage = streams_[a].storage;
    if (storage == Storage::kBool) {
      return hn::Convert<uint8_t>("zext", hn::Not(hn::Eq(value, hn::Zero(kTag)))).Typed();
    }
    if constexpr (sizeof(T) == 4) {
      if (storage == Storage::kFloat16) return ToFloat16(value).Typed();
      if (storage == Storage::kBfloat16) {
        const auto bits = hn::BitCast(hn::Tag<uint32_t>(), RoundToBfloat16(kTag, value));
        return hn::Convert<uint16_t>("trunc", hn::ShiftRight<16>(bits)).Typed();
      }
    }
    return value.Typed();
  }

  void Store(size_t a, const V& value, const hn::Truth& mask) {
    const std::string stored = Narrowed(a, value);
    if (mask.constant) return ir_.Line("store ", stored, ", ptr ", state_[a].address, ", align 1");
    ir_.Line("call void @llvm.masked.store(", stored, ", ptr ", state_[a].address, ", i32 1, ",
             mask.Typed(), ")");
  }

  static constexpr hn::Tag<T> kTag{};
  const Pass& pass_;
  const std::vector<Stream>& streams_;
  IrBuilder ir_;
  std::vector<State> state_;
  std::vector<V> steps_;
};

}  // namespace
}  // namespace tf_plugin::N_TRACED

namespace tf_plugin {

template <class T>
std::string Generate(const Pass& pass, const std::vector<Stream>& streams, InstructionSet set) {
  return N_TRACED::Generator<T>(pass, streams, set).Module();
}

template <class T>
std::string KeyOfCode(const Pass& pass, const std::vector<Stream>& streams, InstructionSet set) {
  std::string key;
  const auto add = [&](auto... fields) {
    (key.append(reinterpret_cast<const char*>(&fields), sizeof(fields)), ...);
  };
  add(sizeof(T), set, streams.size());
  for (size_t a = 0; a < streams.size(); ++a) {
    const Access& access = pass.accesses[a];
    add(access.kind, access.reduction, access.step, streams[a].storage, streams[a].moves);
  }
  for (const Step& step : pass.steps) {
    add(step.kind, step.index, step.constant);
    for (const int operand : step.operands) add(operand);
  }
  return key;
}

template std::string Generate<float>(const Pass&, const std::vector<Stream>&, InstructionSet);
template std::string Generate<double>(const Pass&, const std::vector<Stream>&, InstructionSet);
template std::string KeyOfCode<float>(const Pass&, const std::vector<Stream>&, InstructionSet);
template std::string KeyOfCode<double>(const Pass&, const std::vector<Stream>&, InstructionSet);

}  // namespace tf_plugin
