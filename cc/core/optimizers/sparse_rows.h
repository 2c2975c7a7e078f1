// The slices of a sparse gradient, grouped by the row of the variable that they belong to.
#ifndef TF_PLUGIN_CC_CORE_OPTIMIZERS_SPARSE_ROWS_H_
#define TF_PLUGIN_CC_CORE_OPTIMIZERS_SPARSE_ROWS_H_

#include <cstdint>
#include <vector>

namespace tf_plugin {

struct SparseRows {
  int64_t row_size = 0;
  std::vector<int64_t> rows;  // Distinct and ascending.
  // rows[i] has slices[starts[i]] up to slices[starts[i + 1]], in the order they were given.
  std::vector<int64_t> starts;
  std::vector<int64_t> slices;
};

// Slice i belongs to row indices[i], which must not be negative. Takes time linear in their count.
SparseRows GroupByRow(const std::vector<int64_t>& indices, int64_t row_size);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_OPTIMIZERS_SPARSE_ROWS_H_
