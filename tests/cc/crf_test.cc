// The CRF's kernels, against a sum over every path. Arrays end at a fence, and padding holds NaN.
#include "cc/core/nn/crf.h"

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "tests/cc/check.h"

namespace tf_plugin::nn {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kBatch = 35;

template <class T>
struct Results {
  Results(const Crf& crf, const T* upstream, const Machine& machine)
      : losses(kBatch),
        best(kBatch),
        of_potentials(kBatch * crf.steps * crf.classes),
        of_transitions(crf.classes * crf.classes),
        tags(kBatch * crf.steps) {
    CrfLogNorm(crf, losses.data(), machine);
    CrfLogNormBackward(crf, upstream, of_potentials.data(), of_transitions.data(), machine);
    CrfDecode(crf, tags.data(), best.data(), machine);
  }

  FencedArray<T> losses, best, of_potentials, of_transitions;
  FencedArray<int32_t> tags;
};

template <class T>
void Check(InstructionSet instruction_set, int64_t steps, int64_t classes, double scale) {
  std::mt19937 generator(classes);
  const auto random = [&] { return generator() * 0x1p-31 - 1; };
  const FencedArray<T> potentials(kBatch * steps * classes), transitions(classes * classes);
  const FencedArray<T> upstream(kBatch);
  const FencedArray<int64_t> lengths(kBatch), tags(kBatch * steps);
  // The given paths avoid the moves from tag 0 to odd tags, which are forbidden.
  for (int64_t i = 0; i < classes * classes; ++i) {
    transitions[i] = i < classes && i % 2 ? -kInfinity : scale * random();
  }
  for (int64_t b = 0; b < kBatch; ++b) {
    lengths[b] = b % (steps + 3) - 1;
    upstream[b] = random();
    for (int64_t t = 0, row = b * steps; t < steps; ++t, ++row) {
      tags[row] = t >= lengths[b] ? -9 : classes - 1 - generator() % std::max<int>(classes - 1, 1);
      for (int64_t i = 0; i < classes; ++i) {
        potentials[row * classes + i] = t < lengths[b] ? scale * random() : std::nan("");
      }
    }
  }
  const Crf crf{potentials.data(), transitions.data(), lengths.data(), tags.data(), kBatch, steps,
                classes,           sizeof(T) == 8};
  const Results<T> one(crf, upstream.data(), {{}, instruction_set});
  const Results<T> many(crf, upstream.data(), {Many(), instruction_set});
  const auto agree = [](const auto& first, const auto& second, const std::vector<double>& wanted) {
    const double tolerance = sizeof(T) == 8 ? 1e-10 : 1e-6;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (first[i] != second[i]) return false;
      if (!(std::abs(first[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i])))) return false;
    }
    return true;
  };

  std::vector<double> losses(kBatch), best(kBatch, -kInfinity), best_tags(kBatch * steps);
  std::vector<double> of_potentials(kBatch * steps * classes), of_transitions(classes * classes);
  for (int64_t b = 0; b < kBatch; ++b) {
    const int64_t length = crf.Length(b), first = b * steps;
    // Returns a path's score, and adds that score's gradient times `weight`.
    const auto walk = [&](const int64_t* path, double weight) {
      double score = 0;
      for (int64_t t = 0; t < length; ++t) {
        score += potentials[(first + t) * classes + path[t]];
        of_potentials[(first + t) * classes + path[t]] += weight;
        if (t == 0) continue;
        score += transitions[path[t - 1] * classes + path[t]];
        of_transitions[path[t - 1] * classes + path[t]] += weight;
      }
      return score;
    };
    const auto for_each_path = [&](const auto& visit) {
      std::vector<int64_t> path(length + 1);
      while (path[length] == 0) {
        visit(path.data(), walk(path.data(), 0));
        for (int64_t t = 0; ++path[t] == classes && t < length; ++t) path[t] = 0;
      }
    };
    double sum = 0;
    for_each_path([&](const int64_t* path, double score) {
      if (score > best[b]) std::copy_n(path, length, best_tags.begin() + first);
      best[b] = std::max(best[b], score);
    });
    for_each_path([&](const int64_t*, double score) { sum += std::exp(score - best[b]); });
    for_each_path([&](const int64_t* path, double score) {
      walk(path, upstream[b] * std::exp(score - best[b]) / sum);
    });
    losses[b] = best[b] + std::log(sum) - walk(tags.data() + first, -upstream[b]);
  }
  CHECK(agree(one.losses, many.losses, losses));
  CHECK(agree(one.of_potentials, many.of_potentials, of_potentials));
  CHECK(agree(one.of_transitions, many.of_transitions, of_transitions));
  CHECK(agree(one.best, many.best, best));
  CHECK(agree(one.tags, many.tags, best_tags));
}

void AgreesWithEveryPath(InstructionSet instruction_set) {
  const int64_t shapes[][2] = {{0, 2}, {3, 1}, {6, 3}, {4, 5}, {3, 9}, {2, 20}, {2, 35}, {2, 57}};
  for (const auto& [steps, classes] : shapes) {
    // At the larger scale most sums underflow, and are taken term by term.
    for (const double scale : {3, 2000}) {
      Check<float>(instruction_set, steps, classes, scale);
      Check<double>(instruction_set, steps, classes, scale);
    }
  }
}

}  // namespace
}  // namespace tf_plugin::nn

int main() { tf_plugin::OnEveryInstructionSet(tf_plugin::nn::AgreesWithEveryPath); }
