#include "cc/core/optimizers/update_job_runner.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "cc/core/elementwise/shapes.h"
#include "cc/core/elementwise/stages.h"
#include "cc/core/random/noise.h"

namespace tf_plugin {
namespace {

template <class T>
std::optional<Storage> StorageOf(ElementType type) {
  constexpr bool kIsFloat = sizeof(T) == 4;
  if (type == (kIsFloat ? ElementType::kFloat32 : ElementType::kFloat64)) return Storage::kWide;
  if (type == kTruthType) return Storage::kBool;
  if (kIsFloat && type == ElementType::kFloat16) return Storage::kFloat16;
  if (kIsFloat && type == ElementType::kBfloat16) return Storage::kBfloat16;
  return std::nullopt;
}

std::string NameOf(const UpdateOperand& operand) {
  return (operand.kind == UpdateOperand::kVariable ? "variables[" : "inputs[") +
         std::to_string(operand.index) + "]";
}

std::string WrongShape(const UpdateOperand& operand, const Shape& expected, const Shape& actual) {
  return NameOf(operand) + " must have shape " + ShapeText(expected) + "; got " + ShapeText(actual);
}

template <class T>
void FillWideNoise(const NoiseStream& stream, int64_t first, int64_t count, T* out,
                   InstructionSet set) {
  if constexpr (sizeof(T) == 4) {
    FillNoise(stream, first, count, out, set);
  } else {
    constexpr int64_t kPiece = 1152;
    float piece[kPiece];
    for (int64_t done = 0; done < count; done += kPiece) {
      const int64_t size = std::min(kPiece, count - done);
      FillNoise(stream, first + done, size, piece, set);
      std::copy_n(piece, size, out + done);
    }
  }
}

// Calls `piece(row, column, elements done, elements)` on parts of rows that cover the elements.
template <class Piece>
void ForEachRow(int64_t row_size, int64_t first, int64_t count, const Piece& piece) {
  for (int64_t done = 0, size; done < count; done += size) {
    const int64_t column = (first + done) % row_size;
    size = std::min(row_size - column, count - done);
    piece((first + done) / row_size, column, done, size);
  }
}

}  // namespace

template <class T>
std::string JobRunner<T>::GroupRows(int input) {
  if (rows_.count(input)) return "";
  const UpdateTensor &values = arguments_.inputs[input], &indices = arguments_.inputs[input + 1];
  const UpdateOperand operand{UpdateOperand::kSparse, input};
  const bool is_narrow = indices.type == ElementType::kInt32;
  if (job_.shape.empty() || StorageOf<T>(values.type) != Storage::kWide ||
      indices.shape.size() != 1 || !(is_narrow || indices.type == ElementType::kInt64)) {
    return NameOf(operand) + " must be rows of its job's type, followed by a vector of indices";
  }
  Shape expected = job_.shape;
  expected[0] = indices.shape[0];
  if (values.shape != expected) return WrongShape(operand, expected, values.shape);
  std::vector<int64_t> rows(indices.shape[0]);
  for (size_t k = 0; k < rows.size(); ++k) {
    rows[k] = is_narrow ? static_cast<const int32_t*>(indices.data)[k]
                        : static_cast<const int64_t*>(indices.data)[k];
    if (rows[k] < 0 || rows[k] >= job_.shape[0]) {
      return "the indices of a sparse gradient must be among its variable's " +
             std::to_string(job_.shape[0]) + " rows; got " + std::to_string(rows[k]);
    }
  }
  rows_[input] = GroupByRow(rows, job_.shape[0] == 0 ? 0 : SizeOf(job_.shape) / job_.shape[0]);
  return "";
}

template <class T>
std::string JobRunner<T>::Find(const UpdateOperand& operand, Array& array) {
  if (operand.kind == UpdateOperand::kTemporary) {
    array = temporaries_[operand.index];
    return "";
  }
  if (operand.kind == UpdateOperand::kNoise || operand.kind == UpdateOperand::kSparse) {
    array = {nullptr, shape_};
    if (operand.kind == UpdateOperand::kNoise) return "";
    if (is_lazy() && operand.index != job_.lazy_input) return "a lazy job has one sparse input";
    return GroupRows(operand.index);
  }
  const bool is_variable = operand.kind == UpdateOperand::kVariable;
  const UpdateTensor& tensor =
      (is_variable ? arguments_.variables : arguments_.inputs)[operand.index];
  const std::optional<Storage> storage = StorageOf<T>(tensor.type);
  if (!storage) return NameOf(operand) + " has a dtype that its job cannot compute with";
  array = {static_cast<char*>(tensor.data), tensor.shape, *storage};
  const bool gathers = is_variable && is_lazy();
  if ((gathers || operand.kind == UpdateOperand::kGradient) && tensor.shape != job_.shape) {
    return WrongShape(operand, job_.shape, tensor.shape);
  }
  if (gathers) {
    if (!gathered_.count(operand.index)) {
      const int64_t row_bytes = rows_.at(job_.lazy_input).row_size * BytesOf<T>(*storage);
      gathered_[operand.index] = {array.data, Allocate(shape_[0] * row_bytes), row_bytes};
    }
    array = {gathered_[operand.index].rows, shape_, *storage};
  }
  return "";
}

template <class T>
Source JobRunner<T>::SourceOf(const UpdateOperand& operand) const {
  if (operand.kind == UpdateOperand::kNoise) {
    const NoiseStream stream{arguments_.seed,
                             arguments_.step + (uint64_t{1} << kNoiseDrawShift) * operand.draw,
                             static_cast<uint64_t>(operand.index)};
    return [this, stream](int64_t first, int64_t count, void* memory) {
      T* const out = static_cast<T*>(memory);
      if (!is_lazy()) return FillWideNoise(stream, first, count, out, instruction_set_);
      const SparseRows& sparse = rows_.at(job_.lazy_input);
      ForEachRow(sparse.row_size, first, count,
                 [&](int64_t row, int64_t column, int64_t done, int64_t size) {
                   FillWideNoise(stream, sparse.rows[row] * sparse.row_size + column, size,
                                 out + done, instruction_set_);
                 });
    };
  }
  if (operand.kind != UpdateOperand::kSparse) return nullptr;
  const T* const values = static_cast<const T*>(arguments_.inputs[operand.index].data);
  return [&sparse = rows_.at(operand.index), values, lazy = is_lazy()](int64_t first, int64_t count,
                                                                       void* memory) {
    T* const out = static_cast<T*>(memory);
    std::fill_n(out, count, T{0});
    const int64_t width = sparse.row_size, touched = sparse.rows.size();
    const auto rows = sparse.rows.begin();
    int64_t i = lazy ? first / width : std::lower_bound(rows, rows + touched, first / width) - rows;
    for (; i < touched; ++i) {
      const int64_t start = (lazy ? i : rows[i]) * width;
      const int64_t from = std::max(start, first), to = std::min(start + width, first + count);
      if (from >= to) break;
      for (int64_t k = sparse.starts[i]; k < sparse.starts[i + 1]; ++k) {
        const T* const slice = values + sparse.slices[k] * width;
        for (int64_t j = from; j < to; ++j) out[j - first] += slice[j - start];
      }
    }
  };
}

template <class T>
std::string JobRunner<T>::PrepareRun(const UpdateRun& run, const UpdateJobs& jobs,
                                     ExecutableCache& cache) {
  ReadyRun& ready = runs_.emplace_back();
  Signature signature;
  std::vector<Shape> shapes;
  for (const UpdateOperand& operand : run.inputs) {
    Array array;
    if (std::string fault = Find(operand, array); !fault.empty()) return fault;
    signature.inputs.push_back(array.storage);
    shapes.push_back(std::move(array.shape));
    ready.arguments.inputs.push_back(array.data);
    ready.arguments.sources.push_back(SourceOf(operand));
  }
  std::vector<Array> targets(run.outputs.size());
  for (size_t k = 0; k < targets.size(); ++k) {
    if (run.outputs[k].kind == UpdateOperand::kVariable) {
      if (std::string fault = Find(run.outputs[k], targets[k]); !fault.empty()) return fault;
    }
    signature.outputs.push_back(targets[k].storage);
  }
  std::string fault =
      cache.Find(jobs.regions[run.region], signature, shapes, instruction_set_, ready.executable);
  if (!fault.empty()) return fault;

  const Plan& plan = ready.executable->plan;
  for (size_t k = 0; k < targets.size(); ++k) {
    const UpdateOperand& output = run.outputs[k];
    const Shape& shape = plan.output_shapes[k];
    const int64_t bytes = SizeOf(shape) * BytesOf<T>(targets[k].storage);
    bool in_place = output.kind == UpdateOperand::kVariable;
    if (in_place && shape != targets[k].shape) return WrongShape(output, shape, targets[k].shape);
    for (size_t i = 0; in_place && i < run.inputs.size(); ++i) {
      const bool is_same = run.inputs[i].kind == output.kind && run.inputs[i].index == output.index;
      in_place = !is_same || CanOverwrite(plan, i, k);
    }
    char* const data = in_place ? targets[k].data : Allocate(bytes);
    ready.arguments.outputs.push_back(data);
    if (output.kind == UpdateOperand::kTemporary) {
      temporaries_.push_back({data, shape});
    } else if (output.kind == UpdateOperand::kTotal) {
      if (SizeOf(shape) != 1) return "only a scalar can be added to the total";
      totals_.emplace_back(output.index, reinterpret_cast<T*>(data));
    } else if (!in_place && bytes > 0) {
      ready.late_writes.push_back({targets[k].data, data, bytes});
    }
  }
  for (const Pass& pass : plan.passes) work_ += pass.size * pass.accesses.size();
  return "";
}

template <class T>
std::string JobRunner<T>::Prepare(const UpdateJobs& jobs, ExecutableCache& cache) {
  if (is_lazy()) {
    if (std::string fault = GroupRows(job_.lazy_input); !fault.empty()) return fault;
    shape_[0] = rows_.at(job_.lazy_input).rows.size();
  }
  for (const UpdateRun& run : job_.runs) {
    if (std::string fault = PrepareRun(run, jobs, cache); !fault.empty()) return fault;
  }
  return "";
}

template <class T>
void JobRunner<T>::MoveRows(bool back) const {
  for (const auto& [index, variable] : gathered_) {
    const std::vector<int64_t>& rows = rows_.at(job_.lazy_input).rows;
    for (size_t i = 0; variable.row_bytes > 0 && i < rows.size(); ++i) {
      char* const own = variable.whole + rows[i] * variable.row_bytes;
      char* const copy = variable.rows + i * variable.row_bytes;
      std::memcpy(back ? own : copy, back ? copy : own, variable.row_bytes);
    }
  }
}

template <class T>
void JobRunner<T>::Run(const Workers& workers) {
  MoveRows(/*back=*/false);
  for (const ReadyRun& run : runs_) {
    Evaluate(*run.executable, run.arguments, workers);  // Only a backend can fail.
    for (const Copy& copy : run.late_writes) std::memcpy(copy.to, copy.from, copy.bytes);
  }
  MoveRows(/*back=*/true);
}

template class JobRunner<float>;
template class JobRunner<double>;

}  // namespace tf_plugin
