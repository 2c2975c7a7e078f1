#include "cc/core/optimizers/sparse_rows.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace tf_plugin {
namespace {

constexpr int kDigitBits = 8;

// A radix sort, which is stable: repeated indices are then summed as a dense gradient sums them.
std::vector<int64_t> AscendingOrder(const std::vector<int64_t>& indices) {
  std::vector<int64_t> order(indices.size()), sorted(indices.size());
  std::iota(order.begin(), order.end(), 0);
  const int64_t largest = indices.empty() ? 0 : *std::max_element(indices.begin(), indices.end());
  for (int shift = 0; shift < 64 && (largest >> shift) != 0; shift += kDigitBits) {
    const auto digit = [&](int64_t index) { return (index >> shift) & ((1 << kDigitBits) - 1); };
    std::array<int64_t, (1 << kDigitBits) + 1> next = {};
    for (const int64_t index : indices) ++next[digit(index) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (const int64_t slice : order) sorted[next[digit(indices[slice])]++] = slice;
    order.swap(sorted);
  }
  return order;
}

}  // namespace

SparseRows GroupByRow(const std::vector<int64_t>& indices, int64_t row_size) {
  SparseRows grouped = {row_size, {}, {}, AscendingOrder(indices)};
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t row = indices[grouped.slices[i]];
    if (grouped.rows.empty() || grouped.rows.back() != row) {
      grouped.rows.push_back(row);
      grouped.starts.push_back(i);
    }
  }
  grouped.starts.push_back(indices.size());
  return grouped;
}

}  // namespace tf_plugin
