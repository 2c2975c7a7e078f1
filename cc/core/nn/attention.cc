#include "cc/core/nn/attention.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/attention.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/blocks-inl.h"
#include "cc/core/nn/dropout-inl.h"
#include "cc/core/nn/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

namespace {

constexpr int64_t kKeys = 256, kQueries = 48, kStart = 0;
// An odd number of cache lines, since the backward pass also reads down the columns.
constexpr int64_t kScoreStride = kKeys + 16;

// The rows of one head of one example, in an array of shape [batch, length, heads, size].
template <class T>
struct HeadRows {
  HeadRows(T* array, int64_t length, int64_t heads, int64_t size, int64_t pair)
      : data(array + (pair / heads * length * heads + pair % heads) * size), stride(heads * size) {}
  T* operator[](int64_t row) const { return data + row * stride; }

  T* data;
  int64_t stride;
};

// Pointers to up to `kKeys` rows that lie `stride` apart.
template <class T>
struct Pointers {
  Pointers(T* first, int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; ++i) rows[i] = first + i * stride;
  }
  T* rows[kKeys];
};

class Packed {
 public:
  Packed(int64_t depth, int64_t columns)
      : stride_(depth * kWidth + 16), data_(hwy::DivCeil(columns, kWidth) * stride_) {}
  Panels<float> operator()(int64_t columns) const { return {data_.data(), stride_, columns}; }

 private:
  const int64_t stride_;
  const Buffer<float> data_;
};

// out += left times right, where left(r, k) is at left[r * stride + k * step].
void Add(const float* left, int64_t stride, int64_t step, int64_t rows, int64_t depth,
         const Panels<float>& right, float* out, int64_t out_stride, bool replace = false) {
  AddProduct<float>({Pointers(left, stride, rows).rows, &kStart, 1, depth, step}, rows, right,
                    {Pointers(out, out_stride, rows).rows, 0, replace});
}

void ScaleRow(float* row, int64_t size, float factor) {
  ForEachVector<float>(size, [=](auto v) HWY_ATTR {
    v.Store(hn::Mul(v.Load(row), hn::Set(Floats(), factor)), row);
  });
}

// The scores of one head of one example, a block at a time.
class Scores {
 public:
  Scores(const nn::Attention& a, int64_t pair)
      : a_(a),
        pair_(pair),
        queries_(a.query, a.queries, a.heads, a.key_size, pair),
        keys_(a.key, a.keys, a.heads, a.key_size, pair),
        packed_(a.key_size, kKeys) {
    if (a.dropout) dropper_.emplace(*a.dropout);
  }

  float* operator[](int64_t row) { return block_ + row * kScoreStride; }
  const HeadRows<const float>& queries() const { return queries_; }
  const HeadRows<const float>& keys() const { return keys_; }

  void SetKeys(nn::Range keys) {
    range_ = keys;
    Pack(keys_[keys.begin], keys_.stride, true, a_.key_size, packed_(keys.size()));
  }

  // Returns how many of the keys it takes to reach the last one that any of the queries sees.
  int64_t Compute(nn::Range queries) {
    const int64_t width = Width(queries);
    if (width == 0) return 0;
    Add(queries_[queries.begin], queries_.stride, 1, queries.size(), a_.key_size, packed_(width),
        block_, kScoreStride, true);
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      Adjust(query, (*this)[query - queries.begin], width);
    }
    return width;
  }

  // Calls `body(vector, drop)` along a query's row of the block.
  template <class Body>
  HWY_INLINE void ForEach(int64_t query, int64_t width, const Body& body) {
    if (dropper_) {
      return dropper_->ForEach((pair_ * a_.queries + query) * a_.keys + range_.begin, width, body);
    }
    ForEachVector<float>(width,
                         [&](auto v) HWY_ATTR { body(v, [](Vector x) HWY_ATTR { return x; }); });
  }

 private:
  template <class T>
  const T* RowOf(const nn::OverScores<T>& array, int64_t query) const {
    return array.Row(pair_ / a_.heads, pair_ % a_.heads, query) + range_.begin * array.strides[3];
  }

  int64_t Width(nn::Range queries) const {
    const int64_t most =
        std::clamp<int64_t>(a_.is_causal ? queries.end - range_.begin : kKeys, 0, range_.size());
    if (!a_.mask.data || a_.mask.strides[3] == 0) return most;
    int64_t width = 0;
    for (int64_t query = queries.end - 1; query >= queries.begin && width < most; --query) {
      const bool* const mask = RowOf(a_.mask, query);
      if (const void* last = memrchr(mask + width, true, most - width)) {
        width = static_cast<const bool*>(last) - mask + 1;
      }
    }
    return width;
  }

  void Adjust(int64_t query, float* row, int64_t width) const {
    ScaleRow(row, width, a_.scale);
    if (a_.bias.data) {
      const float* const bias = RowOf(a_.bias, query);
      if (a_.bias.strides[3] != 0) {
        AddTo(row, bias, width);
      } else {
        for (int64_t i = 0; i < width; ++i) row[i] += *bias;
      }
    }
    int64_t seen = a_.is_causal ? std::clamp<int64_t>(query + 1 - range_.begin, 0, width) : width;
    if (a_.mask.data) {
      const auto* const mask = reinterpret_cast<const uint8_t*>(RowOf(a_.mask, query));
      if (a_.mask.strides[3] != 0) {
        const hn::Rebind<uint8_t, Floats> bytes;
        const hn::RebindToSigned<Floats> di;
        int64_t at = 0;
        for (; at + kLanesOf<float> <= seen; at += kLanesOf<float>) {
          const auto hidden = hn::Eq(hn::PromoteTo(di, hn::LoadU(bytes, mask + at)), hn::Zero(di));
          hn::StoreU(hn::IfThenElse(hn::RebindMask(Floats(), hidden), hn::Set(Floats(), -kInfinity),
                                    hn::LoadU(Floats(), row + at)),
                     Floats(), row + at);
        }
        for (; at < seen; ++at) row[at] = mask[at] ? row[at] : -kInfinity;
      } else if (!*mask) {
        seen = 0;
      }
    }
    std::fill(row + seen, row + width, -kInfinity);
  }

  const nn::Attention& a_;
  const int64_t pair_;
  const HeadRows<const float> queries_, keys_;
  const Packed packed_;
  std::optional<Dropper> dropper_;
  nn::Range range_;
  alignas(64) float block_[kQueries * kScoreStride];
};

// Calls `body(part)` for parts of a range, of at most `size`.
template <class Body>
HWY_INLINE void InSteps(nn::Range range, int64_t size, const Body& body) {
  for (int64_t at = range.begin; at < range.end; at += size) {
    body(nn::Range{at, std::min(range.end, at + size)});
  }
}

// A query's statistics are its largest score, and the sum of its exponentials below that. The sum
// is zero if it sees no key.
void AttendTo(const nn::Attention& a, int64_t pair, nn::Range queries, float* output,
              float* statistics) {
  Scores scores(a, pair);
  const HeadRows values(a.value, a.keys, a.heads, a.value_size, pair);
  const HeadRows out(output, a.queries, a.heads, a.value_size, pair);
  const Packed packed(kKeys, a.value_size);
  statistics += 2 * pair * a.queries;
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    std::fill_n(out[query], a.value_size, 0.0f);
    statistics[2 * query] = std::numeric_limits<float>::lowest();
    statistics[2 * query + 1] = 0;
  }
  InSteps({0, a.is_causal ? std::min(a.keys, queries.end) : a.keys}, kKeys,
          [&](nn::Range keys) HWY_ATTR {
            scores.SetKeys(keys);
            Pack(values[keys.begin], values.stride, false, keys.size(), packed(a.value_size));
            InSteps(queries, kQueries, [&](nn::Range rows) HWY_ATTR {
              const int64_t width = scores.Compute(rows);
              if (width == 0) return;
              for (int64_t query = rows.begin; query < rows.end; ++query) {
                float* const row = scores[query - rows.begin];
                float &largest = statistics[2 * query], &sum = statistics[2 * query + 1];
                if (const float own = Largest(row, width); own > largest) {
                  if (sum != 0) {
                    const float shrink = ExpOfNegative(largest - own);
                    ScaleRow(out[query], a.value_size, shrink);
                    sum *= shrink;
                  }
                  largest = own;
                }
                sum += SumOfExponentials(row, width, largest, row);
                if (!a.dropout) continue;
                scores.ForEach(query, width, [=](auto v, auto drop) HWY_ATTR {
                  v.Store(drop(v.Load(row)), row);
                });
              }
              Add(scores[0], kScoreStride, 1, rows.size(), width, packed(a.value_size),
                  out[rows.begin], out.stride);
            });
          });
  std::vector<float> mean;
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    if (const float sum = statistics[2 * query + 1]; sum != 0 || (!a.mask.data && a.keys > 0)) {
      ScaleRow(out[query], a.value_size, 1 / sum);
    } else if (a.blind_queries_average && a.keys > 0) {
      if (mean.empty()) {
        mean.resize(a.value_size);
        for (int64_t key = 0; key < a.keys; ++key) AddTo(mean.data(), values[key], a.value_size);
        ScaleRow(mean.data(), a.value_size, 1.0f / a.keys);
      }
      std::copy(mean.begin(), mean.end(), out[query]);
    }
  }
}

void Attend(const nn::Attention& a, float* output, float* statistics, const Workers& workers) {
  const int64_t pairs = a.batch * a.heads;
  if (pairs == 0 || a.queries == 0) return;
  const double cycles = 1.0 * pairs * a.queries * a.keys * (a.key_size + a.value_size + 32) / 16;
  const int64_t wanted =
      std::max(hwy::DivCeil(nn::TasksFor(cycles, workers), pairs), hwy::DivCeil(a.queries, 1024));
  const int64_t pieces = std::min(wanted, hwy::DivCeil(a.queries, kQueries));
  // The last queries see the most keys, so they go first.
  workers.for_each(pairs * pieces, [&](int64_t i) HWY_ATTR {
    AttendTo(a, i % pairs, nn::Piece(a.queries, pieces - 1 - i / pairs, pieces, kQueries), output,
             statistics);
  });
}

// Takes every `parts`-th block of keys, from block `part`, and adds its share to `of_query`.
void AttendBackTo(const nn::Attention& a, int64_t pair, int64_t part, int64_t parts,
                  const float* output, const float* statistics, const nn::AttentionGradients& g,
                  float* query_gradient) {
  const Floats d;
  Scores scores(a, pair);
  const HeadRows values(a.value, a.keys, a.heads, a.value_size, pair);
  const HeadRows out(output, a.queries, a.heads, a.value_size, pair);
  const HeadRows upstream(g.of_output, a.queries, a.heads, a.value_size, pair);
  const HeadRows of_query(query_gradient, a.queries, a.heads, a.key_size, pair);
  const HeadRows of_key(g.of_key, a.keys, a.heads, a.key_size, pair);
  const HeadRows of_value(g.of_value, a.keys, a.heads, a.value_size, pair);
  const Packed packed_values(a.value_size, kKeys), packed_keys(kKeys, a.key_size);
  const Packed packed_upstream(kQueries, a.value_size), packed_queries(kQueries, a.key_size);
  // The block's own gradients lie side by side, and so stay in cache.
  const Buffer<float> key_sums(kKeys * a.key_size), value_sums(kKeys * a.value_size);
  alignas(64) float slopes[kQueries * kScoreStride];
  statistics += 2 * pair * a.queries;

  // The mean slope of each query's weights, and what blind queries give to every value.
  std::vector<float> mean_slopes(a.queries), from_blind(a.value_size);
  for (int64_t query = 0; query < a.queries; ++query) {
    std::fill_n(of_query[query], a.key_size, 0.0f);
    Vector sum = hn::Zero(d);
    ForEachVector<float>(a.value_size, [&](auto v) HWY_ATTR {
      sum = hn::MulAdd(v.Load(upstream[query]), v.Load(out[query]), sum);
    });
    mean_slopes[query] = hn::ReduceSum(d, sum);
    if (statistics[2 * query + 1] == 0 && a.blind_queries_average) {
      AddTo(from_blind.data(), upstream[query], a.value_size);
    }
  }
  ScaleRow(from_blind.data(), a.value_size, 1.0f / a.keys);

  for (int64_t first = part * kKeys; first < a.keys; first += parts * kKeys) {
    const int64_t count = std::min(kKeys, a.keys - first);
    scores.SetKeys({first, first + count});
    Pack(values[first], values.stride, true, a.value_size, packed_values(count));
    Pack(scores.keys()[first], scores.keys().stride, false, count, packed_keys(a.key_size));
    std::fill_n(key_sums.data(), count * a.key_size, 0.0f);
    for (int64_t key = 0; key < count; ++key) {
      std::copy(from_blind.begin(), from_blind.end(), value_sums.data() + key * a.value_size);
    }
    InSteps({a.is_causal ? first : 0, a.queries}, kQueries, [&](nn::Range rows) HWY_ATTR {
      const int64_t width = scores.Compute(rows), height = rows.size();
      if (width == 0) return;
      Add(upstream[rows.begin], upstream.stride, 1, height, a.value_size, packed_values(width),
          slopes, kScoreStride, true);
      for (int64_t query = rows.begin; query < rows.end; ++query) {
        float* const row = scores[query - rows.begin];
        float* const slope = slopes + (query - rows.begin) * kScoreStride;
        float* const of_bias =
            g.of_scores ? g.of_scores + (pair * a.queries + query) * a.keys + first : nullptr;
        const float sum = statistics[2 * query + 1];
        const Vector largest = hn::Set(d, statistics[2 * query]);
        const Vector share = hn::Set(d, sum == 0 ? 0 : 1 / sum);
        const Vector mean = hn::Set(d, mean_slopes[query]), scale = hn::Set(d, a.scale);
        scores.ForEach(query, width, [=](auto v, auto drop) HWY_ATTR {
          const Vector weight = hn::Mul(ExpOfNegative(hn::Sub(v.Load(row), largest)), share);
          const Vector of_score = hn::Mul(weight, hn::Sub(drop(v.Load(slope)), mean));
          if (of_bias) v.Store(of_score, of_bias);
          v.Store(drop(weight), row);
          v.Store(hn::Mul(of_score, scale), slope);
        });
      }
      const HeadRows<const float>& queries = scores.queries();
      Pack(upstream[rows.begin], upstream.stride, false, height, packed_upstream(a.value_size));
      Pack(queries[rows.begin], queries.stride, false, height, packed_queries(a.key_size));
      Add(scores[0], 1, kScoreStride, width, height, packed_upstream(a.value_size),
          value_sums.data(), a.value_size);
      Add(slopes, 1, kScoreStride, width, height, packed_queries(a.key_size), key_sums.data(),
          a.key_size);
      Add(slopes, kScoreStride, 1, height, width, packed_keys(a.key_size), of_query[rows.begin],
          of_query.stride);
    });
    for (int64_t key = 0; key < count; ++key) {
      std::copy_n(key_sums.data() + key * a.key_size, a.key_size, of_key[first + key]);
      std::copy_n(value_sums.data() + key * a.value_size, a.value_size, of_value[first + key]);
    }
  }
}

void AttendBackward(const nn::Attention& a, const float* output, const float* statistics,
                    const nn::AttentionGradients& g, const Workers& workers) {
  const int64_t pairs = a.batch * a.heads;
  if (pairs == 0) return;
  if (g.of_scores) std::fill_n(g.of_scores, pairs * a.queries * a.keys, 0.0f);
  // With few heads the keys are shared out too, and each share has its own sums for the queries.
  const int64_t parts =
      std::max<int64_t>(std::min({64 / pairs, a.keys / (4 * kKeys), int64_t{8}}), 1);
  const int64_t width = a.heads * a.key_size;
  const PartialSums sums(parts, g.of_query, a.batch * a.queries, width);
  workers.for_each(pairs * parts, [&](int64_t i) HWY_ATTR {
    AttendBackTo(a, i % pairs, i / pairs, parts, output, statistics, g, sums[i / pairs]);
  });
  sums.Add(width, {}, workers);
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

void Attend(const Attention& attention, float* output, float* statistics, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, Attend)(attention, output, statistics,
                                                      machine.workers);
}

void AttendBackward(const Attention& attention, const float* output, const float* statistics,
                    const AttentionGradients& gradients, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, AttendBackward)(attention, output, statistics,
                                                              gradients, machine.workers);
}

}  // namespace tf_plugin::nn
#endif
