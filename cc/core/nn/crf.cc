// The forward algorithm keeps logarithms, but takes each step's sums as a product of their
// exponentials with those of the transitions. Only a sum that is too small to trust is taken again,
// term by term. The backward pass hands each tag's probability to the tags before it, in proportion
// to their terms of that sum. All arithmetic is in float64.
#include "cc/core/nn/crf.h"

#include <algorithm>
#include <cmath>

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/nn/crf.cc"
#include "hwy/foreach_target.h"

#include "cc/core/nn/crf_rows-inl.h"
#include "cc/core/simd/logarithm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE::crf_rows {

namespace {

// Terms that underflow are nothing beside a sum above this, and its inverse is far from overflow.
constexpr double kLeastTrusted = 1e-100;

HWY_NOINLINE void AddWeightedRows(const double* weights, int64_t stride, const double* rows,
                                  int64_t count, int64_t width, double* sum) {
  AddProduct<Semiring::kSumOfProducts>(weights, stride, rows, count, width, sum);
}

int64_t Longest(const nn::Crf& crf) {
  int64_t longest = 0;
  for (int64_t b = 0; b < crf.batch; ++b) longest = std::max(longest, crf.Length(b));
  return longest;
}

double CyclesPerSequence(const nn::Crf& crf) {
  return crf.steps * (crf.classes * (crf.classes / 4.0 + 8) + 100);
}

struct Moves {
  explicit Moves(const nn::Crf& crf)
      : from(crf.classes, crf.classes), into(crf.classes, crf.classes) {
    for (int64_t i = 0; i < crf.classes; ++i) {
      valid &= ReadScores(crf, crf.transitions, i, from.width, from[i]);
    }
    Transpose(from, crf.classes, kForbidden, into);
  }

  Rows from, into;  // The scores, with a row for the earlier tag, and for the later one.
  bool valid = true;
};

// The exponentials of the moves' scores, less that of the best move into the same tag.
struct Factors {
  Factors(const Moves& moves, int64_t classes)
      : best(1, classes), from(classes, classes), into(classes, classes) {
    const Doubles d;
    Across(best.width, [&](auto v) HWY_ATTR {
      auto top = hn::Set(d, kForbidden);
      for (int64_t i = 0; i < classes; ++i) top = hn::Max(top, v.Load(moves.from[i]));
      v.Store(top, best[0]);
      for (int64_t i = 0; i < classes; ++i) {
        // A tag that no move leads to gets ones, so that its sum is never taken again.
        const auto score = v.Load(moves.from[i]);
        v.Store(Decay(d, hn::IfThenZeroElse(hn::Eq(score, top), hn::Sub(score, top))), from[i]);
      }
    });
    Transpose(from, classes, 0, into);
  }

  Rows best, from, into;
};

// The gradient of the transitions, with a row for the later tag: `scaled` * factors + `plain`.
struct MoveCounts {
  const Rows& scaled;
  double* plain;
};

// One thread's passes over a sequence at a time.
class Lattice {
 public:
  // It keeps the last `kept` steps, which must be all of them for `Backward`.
  Lattice(const nn::Crf& crf, const Moves& moves, const Factors& factors, int64_t kept)
      : crf_(crf),
        moves_(moves),
        factors_(factors),
        kept_(kept),
        scores_(kept, crf.classes),
        weights_(kept, crf.classes),
        sums_(kept, crf.classes),
        spare_(4, crf.classes),
        width_(spare_.width) {}

  // Returns the normaliser, less the score of `tags` unless they are null.
  double Forward(int64_t sequence, const int64_t* tags) {
    const int64_t length = crf_.Length(sequence);
    if (length > 1 && !moves_.valid) return kNaN;
    double* const potentials = spare_[0];
    double total = 0, last_sum = 1;
    bool has_path = true;
    for (int64_t t = 0, now = 0, before = 0; t < length; ++t) {
      if (!ReadScores(crf_, crf_.potentials, sequence * crf_.steps + t, width_, potentials)) {
        return kNaN;
      }
      double gain = 0;
      if (has_path) {
        if (t == 0) std::fill_n(scores_[now], width_, 0.0);
        if (t > 0) Step(before, now);
        gain = AddAndLower(potentials, width_, scores_[now]);
        has_path = gain != kForbidden;
        if (has_path) last_sum = Exponentiate(scores_[now], width_, weights_[now]);
      }
      if (tags) gain -= potentials[tags[t]] + (t > 0 ? moves_.from[tags[t - 1]][tags[t]] : 0);
      total += gain;
      before = now;
      now = now + 1 < kept_ ? now + 1 : 0;
    }
    return total + std::log(last_sum);
  }

  void Backward(int64_t sequence, double upstream, void* gradient, const MoveCounts& counts) {
    const int64_t length = crf_.Length(sequence), classes = crf_.classes;
    const int64_t first = sequence * crf_.steps;
    for (int64_t i = (first + length) * classes; i < (first + crf_.steps) * classes; ++i) {
      Put(crf_, 0, gradient, i);
    }
    if (length == 0) return;
    const double log_norm = Forward(sequence, nullptr);
    const bool has_paths = std::isfinite(log_norm);
    double *marginals = spare_[0], *earlier = spare_[1];
    std::fill_n(marginals, width_, log_norm == kForbidden ? 0 : kNaN);
    if (has_paths) {
      const double sum = Exponentiate(scores_[length - 1], width_, marginals);
      for (int64_t i = 0; i < classes; ++i) marginals[i] /= sum;
    }
    const int64_t* const tags = crf_.tags ? crf_.tags + first : nullptr;
    for (int64_t t = length - 1; t >= 0; --t) {
      const int64_t row = (first + t) * classes;
      for (int64_t i = 0; i < classes; ++i) Put(crf_, upstream * marginals[i], gradient, row + i);
      if (tags) Put(crf_, upstream * (marginals[tags[t]] - 1), gradient, row + tags[t]);
      if (tags && t > 0) counts.plain[tags[t] * width_ + tags[t - 1]] -= upstream;
      if (has_paths && t > 0) {
        StepBack(t, marginals, upstream, earlier, counts.plain);
        std::swap(marginals, earlier);
      }
    }
    if (has_paths) {
      CountMoves(length, counts.scaled);
    } else if (log_norm != kForbidden && length > 1) {
      std::fill_n(counts.plain, classes * width_, kNaN);
    }
  }

 private:
  // The logarithm of the sum over the moves into a tag. Each move's share goes into `shares`.
  HWY_NOINLINE double SumTermByTerm(const double* scores, int64_t tag, double* shares) const {
    std::copy_n(scores, width_, shares);
    const double largest = AddAndLower(moves_.into[tag], width_, shares);
    if (largest == kForbidden) return kForbidden;
    const double sum = Exponentiate(shares, width_, shares), inverse = 1 / sum;
    for (int64_t i = 0; i < width_; ++i) shares[i] *= inverse;
    return largest + std::log(sum);
  }

  void Step(int64_t before, int64_t now) {
    const Doubles d;
    double *const sums = sums_[now], *const scores = scores_[now];
    Across(width_, [&](auto v) HWY_ATTR { v.Store(hn::Zero(d), sums); });
    AddWeightedRows(weights_[before], 1, factors_.from[0], crf_.classes, width_, sums);
    auto least = hn::Set(d, 1);
    Across(width_, [&](auto v) HWY_ATTR {
      least = hn::Min(least, v.Load(sums));
      v.Store(hn::Add(Log(d, v.Load(sums)), v.Load(factors_.best[0])), scores);
    });
    if (hn::AllFalse(d, hn::Lt(least, hn::Set(d, kLeastTrusted)))) return;
    for (int64_t j = 0; j < crf_.classes; ++j) {
      if (sums[j] < kLeastTrusted) scores[j] = SumTermByTerm(scores_[before], j, spare_[2]);
    }
  }

  // Finds the marginals of step t - 1, and turns the sums of step t into what `CountMoves` needs.
  void StepBack(int64_t t, const double* marginals, double upstream, double* earlier,
                double* plain_counts) {
    const Doubles d;
    double *const sums = sums_[t], *const ratios = spare_[2], *const shares = spare_[3];
    const auto limit = hn::Set(d, kLeastTrusted);
    auto least = hn::Set(d, 1);
    Across(width_, [&](auto v) HWY_ATTR {
      const auto sum = v.Load(sums);
      least = hn::Min(least, sum);
      v.Store(hn::IfThenZeroElse(hn::Lt(sum, limit), hn::Div(v.Load(marginals), sum)), ratios);
      v.Store(hn::Zero(d), earlier);
    });
    AddWeightedRows(ratios, 1, factors_.into[0], crf_.classes, width_, earlier);
    Across(width_, [&](auto v) HWY_ATTR {
      v.Store(hn::Mul(v.Load(earlier), v.Load(weights_[t - 1])), earlier);
    });
    const bool all_trusted = hn::AllFalse(d, hn::Lt(least, limit));
    for (int64_t j = 0; !all_trusted && j < crf_.classes; ++j) {
      if (sums[j] >= kLeastTrusted || marginals[j] == 0) continue;
      SumTermByTerm(scores_[t - 1], j, shares);
      for (int64_t i = 0; i < crf_.classes; ++i) {
        earlier[i] += marginals[j] * shares[i];
        plain_counts[j * width_ + i] += upstream * marginals[j] * shares[i];
      }
    }
    Across(width_,
           [&](auto v) HWY_ATTR { v.Store(hn::Mul(v.Load(ratios), hn::Set(d, upstream)), sums); });
  }

  void CountMoves(int64_t length, const Rows& scaled_counts) const {
    constexpr int64_t kBlock = 64;  // So many steps stay in cache.
    for (int64_t t = 1; t < length; t += kBlock) {
      for (int64_t j = 0; j < crf_.classes; ++j) {
        AddWeightedRows(sums_[t] + j, width_, weights_[t - 1], std::min(kBlock, length - t), width_,
                        scaled_counts[j]);
      }
    }
  }

  const nn::Crf& crf_;
  const Moves& moves_;
  const Factors& factors_;
  const int64_t kept_;
  // For each step: the forward scores less their largest, their exponentials, and the product of
  // the step before with the factors.
  const Rows scores_, weights_, sums_;
  const Rows spare_;
  const int64_t width_;
};

// The first tag with the largest sum of two scores.
int32_t BestOfSum(const double* first, const double* second, int64_t width) {
  const Doubles d;
  auto largest = hn::Set(d, kForbidden), place = hn::Zero(d), places = hn::Iota(d, 0);
  Across(width, [&](auto v) HWY_ATTR {
    const auto sum = hn::Add(v.Load(first), v.Load(second));
    const auto is_better = hn::Gt(sum, largest);
    place = hn::IfThenElse(is_better, places, place);
    largest = hn::IfThenElse(is_better, sum, largest);
    places = hn::Add(places, hn::Set(d, kLanes));
  });
  const auto is_best = hn::Eq(largest, hn::MaxOfLanes(d, largest));
  return hn::ReduceMin(d, hn::IfThenElse(is_best, place, hn::Inf(d)));
}

// Only scores are kept on the way forward. The way back finds the one move that it needs.
double Viterbi(const nn::Crf& crf, const Moves& moves, int64_t sequence, const Rows& scores,
               double* spare, int32_t* tags) {
  const Doubles d;
  const int64_t length = crf.Length(sequence), width = scores.width;
  std::fill_n(tags, crf.steps, 0);
  if (length > 1 && !moves.valid) return kNaN;
  double total = 0;
  for (int64_t t = 0; t < length; ++t) {
    if (!ReadScores(crf, crf.potentials, sequence * crf.steps + t, width, spare)) return kNaN;
    if (total == kForbidden) continue;
    double* const now = scores[t];
    Across(width, [&](auto v) HWY_ATTR { v.Store(hn::Set(d, t > 0 ? kForbidden : 0), now); });
    if (t > 0) {
      AddProduct<Semiring::kLargestSum>(scores[t - 1], 1, moves.from[0], crf.classes, width, now);
    }
    total += AddAndLower(spare, width, now);
  }
  if (!std::isfinite(total)) return total;
  std::fill_n(spare, width, 0.0);
  for (int64_t t = length - 1; t >= 0; --t) {
    tags[t] = BestOfSum(scores[t], t + 1 < length ? moves.into[tags[t + 1]] : spare, width);
  }
  return total;
}

void LogNorm(const nn::Crf& crf, void* log_norms, const Workers& workers) {
  const Moves moves(crf);
  const Factors factors(moves, crf.classes);
  nn::ForRanges(crf.batch, CyclesPerSequence(crf), workers, [&](nn::Range range) HWY_ATTR {
    Lattice lattice(crf, moves, factors, 2);
    for (int64_t b = range.begin; b < range.end; ++b) {
      Put(crf, lattice.Forward(b, crf.tags ? crf.tags + b * crf.steps : nullptr), log_norms, b);
    }
  });
}

void LogNormBackward(const nn::Crf& crf, const void* upstream, void* potentials_gradient,
                     void* transitions_gradient, const Workers& workers) {
  const int64_t classes = crf.classes, longest = Longest(crf);
  const Moves moves(crf);
  const Factors factors(moves, classes);
  // The shape alone cuts the batch into parts, so that the threads do not decide the sum's order.
  const int64_t parts =
      std::min(crf.batch, std::clamp<int64_t>((1 << 22) / (classes * classes), 2, 32));
  const Rows counts(parts * classes, classes);
  const int64_t size = classes * counts.width;
  const double cycles = 2 * CyclesPerSequence(crf) * crf.batch / std::max<int64_t>(parts, 1);
  nn::ForRanges(parts, cycles, workers, [&](nn::Range range) HWY_ATTR {
    Lattice lattice(crf, moves, factors, longest);
    const Rows scaled(classes, classes);
    for (int64_t part = range.begin; part < range.end; ++part) {
      double* const plain = counts[part * classes];
      std::fill_n(plain, size, 0.0);
      std::fill_n(scaled[0], size, 0.0);
      const nn::Range sequences = nn::Piece(crf.batch, part, parts);
      for (int64_t b = sequences.begin; b < sequences.end; ++b) {
        lattice.Backward(b, Get(crf, upstream, b), potentials_gradient, {scaled, plain});
      }
      if (!moves.valid) continue;
      for (int64_t i = 0; i < size; ++i) plain[i] += scaled[0][i] * factors.into[0][i];
    }
  });
  for (int64_t part = 1; part < parts; ++part) AddTo(counts[0], counts[part * classes], size);
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = 0; j < classes; ++j) {
      Put(crf, parts > 0 ? counts[j][i] : 0, transitions_gradient, i * classes + j);
    }
  }
}

void Decode(const nn::Crf& crf, int32_t* tags, void* best_scores, const Workers& workers) {
  const Moves moves(crf);
  const int64_t longest = Longest(crf);
  nn::ForRanges(crf.batch, CyclesPerSequence(crf) / 2, workers, [&](nn::Range range) HWY_ATTR {
    const Rows scores(longest + 1, crf.classes);
    for (int64_t b = range.begin; b < range.end; ++b) {
      const double best = Viterbi(crf, moves, b, scores, scores[longest], tags + b * crf.steps);
      Put(crf, best, best_scores, b);
    }
  });
}

}  // namespace

}  // namespace tf_plugin::HWY_NAMESPACE::crf_rows
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin::nn {

void CrfLogNorm(const Crf& crf, void* log_norms, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, crf_rows::LogNorm)(crf, log_norms, machine.workers);
}

void CrfLogNormBackward(const Crf& crf, const void* upstream, void* potentials_gradient,
                        void* transitions_gradient, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, crf_rows::LogNormBackward)(
      crf, upstream, potentials_gradient, transitions_gradient, machine.workers);
}

void CrfDecode(const Crf& crf, int32_t* tags, void* scores, const Machine& machine) {
  TF_PLUGIN_DISPATCH(machine.instruction_set, crf_rows::Decode)(crf, tags, scores, machine.workers);
}

}  // namespace tf_plugin::nn
#endif
