#include "cc/kernels/extend/elements.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>
#include <vector>

#include "cc/core/elementwise/expand.h"
#include "cc/kernels/extend/status.h"

namespace tf_plugin {
namespace {

// The elements in one call. It is fixed, so that results do not depend on the number of threads.
constexpr int64_t kTile = 2048;
constexpr double kCyclesPerNanosecond = 3;

Shape ShapeOf(const tf::Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return {sizes.begin(), sizes.end()};
}

template <class T>
std::string CallOnTiles(tf::OpKernelContext* context, const ForeignFunction& function, int inputs,
                        int64_t first_tile, int64_t end_tile) {
  struct Expanded {
    int input;
    Broadcast broadcast;
    std::vector<T> tile;
  };
  const tf::Tensor& output = *context->mutable_output(0);
  const int64_t size = output.NumElements(), begin = first_tile * kTile;
  absl::InlinedVector<const T*, 8> data(inputs);
  absl::InlinedVector<const void*, 8> operands(function.arity);
  std::vector<Expanded> expanded;
  for (int k = 0; k < inputs; ++k) {
    const tf::Tensor& input = context->input(k);
    data[k] = static_cast<const T*>(input.data());
    if (input.NumElements() == size) continue;
    expanded.push_back(
        {k, Broadcast(ShapeOf(input), ShapeOf(output)), std::vector<T>(std::min(kTile, size))});
  }
  T* const out = static_cast<T*>(output.data());
  alignas(64) T overwritten[kTile];  // The function is promised that `out` overlaps no input.
  // An input may be a variable's own memory, so a function that might write to it gets a copy.
  std::vector<std::pair<int, std::vector<T>>> copies;
  for (const ForeignArgument& argument : function.arguments) {
    if (argument.kind == ForeignArgument::kOperand && argument.real != 0)
      copies.emplace_back(argument.integer, std::min(kTile, size));
  }
  for (int64_t first = begin; first < std::min(end_tile * kTile, size); first += kTile) {
    const int64_t count = std::min(kTile, size - first);
    for (int k = 0, outputs = context->num_outputs(); k < outputs; ++k) {
      operands[function.arity - outputs + k] =
          static_cast<T*>(context->mutable_output(k)->data()) + first;
    }
    for (int k = 0; k < inputs; ++k) {
      if (data[k] == out) std::copy_n(out + first, count, overwritten);
      const bool is_whole = context->input(k).NumElements() == size;
      operands[k] = data[k] == out ? overwritten : data[k] + is_whole * first;
    }
    for (auto& [k, broadcast, tile] : expanded) {
      const bool repeats = first > begin && kTile % broadcast.period() == 0;
      if (!repeats) Expand(broadcast, data[k], first, count, tile.data());
      operands[k] = tile.data();
    }
    for (auto& [k, copy] : copies) {
      std::copy_n(static_cast<const T*>(operands[k]), count, copy.data());
      operands[k] = copy.data();
    }
    std::string fault = CallForeignOnce<T>(function, operands.data(), count);
    if (!fault.empty()) return fault;
  }
  return "";
}

}  // namespace

absl::Status BroadcastOutputs(tf::OpKernelContext* context, std::string_view op_name, int inputs) {
  absl::InlinedVector<int64_t, 4> shape;
  for (int k = 0; k < inputs; ++k) {
    const auto own = context->input(k).shape().dim_sizes();
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (size_t back = 1; back <= own.size(); ++back) {
      int64_t& size = shape[shape.size() - back];
      const int64_t other = own[own.size() - back];
      if (size != other && size != 1 && other != 1) {
        return InvalidArgument("the inputs of the op '", op_name, "' do not broadcast: input ", k,
                               " has shape ", context->input(k).shape().DebugString(),
                               ", where an earlier one has a size of ", size);
      }
      if (size == 1) size = other;
    }
  }
  tf::Tensor* output;
  bool is_forwarded = false;
  for (int k = 0; k < inputs && !is_forwarded; ++k) {
    const tf::TensorShape& own = context->input(k).shape();
    is_forwarded =
        own.dim_sizes() == shape && context->forward_input_to_output_with_shape(k, 0, own, &output);
  }
  // Under XLA, outputs must be allocated in their order.
  for (int k = is_forwarded; k < context->num_outputs(); ++k)
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, k, shape, &output));
  return absl::OkStatus();
}

template <class T>
absl::Status CallOnElements(tf::OpKernelContext* context, const ForeignFunction& function,
                            int inputs) {
  const int64_t tiles = (context->mutable_output(0)->NumElements() + kTile - 1) / kTile;
  if (tiles == 0) return absl::OkStatus();
  const auto call = [&](int64_t begin, int64_t end) {
    return Checked(function, [&] { return CallOnTiles<T>(context, function, inputs, begin, end); });
  };
  if (function.lock != nullptr || tiles == 1) return call(0, tiles);

  // Nothing says what the function costs, so the first tile is timed.
  const auto start = std::chrono::steady_clock::now();
  absl::Status status = call(0, 1);
  const std::chrono::duration<double, std::nano> cost = std::chrono::steady_clock::now() - start;
  if (!status.ok()) return status;
  std::mutex mutex;
  ParallelFor(context, tiles - 1, cost.count() * kCyclesPerNanosecond,
              [&](int64_t begin, int64_t end) {
                const absl::Status own = call(begin + 1, end + 1);
                const std::lock_guard<std::mutex> lock(mutex);
                status.Update(own);
              });
  return status;
}

template absl::Status CallOnElements<float>(tf::OpKernelContext*, const ForeignFunction&, int);
template absl::Status CallOnElements<double>(tf::OpKernelContext*, const ForeignFunction&, int);

}  // namespace tf_plugin
