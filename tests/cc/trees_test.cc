#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "cc/core/trees/brackets.h"
#include "cc/core/trees/lstm.h"
#include "cc/core/trees/one_tree.h"
#include "cc/core/trees/traversal.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

// The loss is the sum of every h and c.
struct Problem {
  Problem(Cell cell, int64_t features, int64_t n, InstructionSet set)
      : arity(cell == Cell::kNary ? 2 : 1),
        x(kNodes * features),
        kernel(features * 4 * n),
        recurrent(arity * n * (3 + arity) * n),
        bias(4 * n),
        h(kNodes * n),
        c(kNodes * n),
        gates(kNodes * 4 * n),
        lstm{&forest,  cell,          features,         n,          arity, false,
             x.data(), kernel.data(), recurrent.data(), bias.data()},
        set(set) {
    const int32_t parents[kNodes] = {3, 3, -2, 5, -1, -1, 5, 6, 7};
    CHECK(forest.Build(parents, 1, kNodes, false, 2).empty());
    std::mt19937 random(1);
    for (const auto* array : {&x, &kernel, &recurrent, &bias}) {
      for (double& value : *array) value = std::uniform_real_distribution(-0.3, 0.3)(random);
    }
  }

  double Loss() const {
    TreeLstmForward(lstm, {h.data(), c.data(), gates.data()}, Workers(), set);
    double loss = 0;
    for (int64_t i = 0; i < kNodes * lstm.units; ++i) loss += h[i] + c[i];
    return loss;
  }

  static constexpr int kNodes = 9;
  int64_t arity;
  FencedArray<double> x, kernel, recurrent, bias, h, c, gates;
  Forest forest;
  TreeLstm<double> lstm;
  InstructionSet set;
};

void GradientsMatchDifferencesAndStayInBounds(InstructionSet set) {
  for (const Cell cell : {Cell::kChildSum, Cell::kNary, Cell::kTopDown}) {
    for (const auto& [features, n] : {std::pair{1, 1}, {7, 5}, {330, 35}}) {
      const Problem p(cell, features, n, set);
      const auto like = [](const auto& array) { return array.end() - array.begin(); };
      const FencedArray<double> ones(like(p.h)), of_x(like(p.x)), of_kernel(like(p.kernel)),
          of_recurrent(like(p.recurrent)), of_bias(like(p.bias));
      for (double& one : ones) one = 1;
      p.Loss();
      TreeLstmBackward<double>(p.lstm, {p.h.data(), p.c.data(), p.gates.data()},
                               {ones.data(), ones.data(), of_x.data(), of_kernel.data(),
                                of_recurrent.data(), of_bias.data()},
                               Workers(), set);
      for (const auto& [values, found] : {std::pair{&p.x, &of_x},
                                          {&p.kernel, &of_kernel},
                                          {&p.recurrent, &of_recurrent},
                                          {&p.bias, &of_bias}}) {
        for (int64_t i = like(*values) - 1; i >= 0; i -= 1 + like(*values) / 7) {
          (*values)[i] += 1e-6;
          const double above = p.Loss();
          (*values)[i] -= 2e-6;
          const double below = p.Loss();
          (*values)[i] += 1e-6;
          CHECK(std::abs((above - below) / 2e-6 - (*found)[i]) < 1e-6);
        }
      }
    }
  }
}

void TheForgetGateSeesTheParentsInput(InstructionSet set) {
  const int32_t parents[] = {-1, 0};
  const float x[] = {2, 1}, kernel[] = {0, 0, 1, 1}, zeros[4] = {};
  float h[2], c[2], gates[8];
  Forest forest;
  CHECK(forest.Build(parents, 1, 2, false, 0).empty());
  TreeLstmForward<float>({&forest, Cell::kChildSum, 1, 1, 1, false, x, kernel, zeros, zeros},
                         {h, c, gates}, Workers(), set);
  CHECK(std::abs(c[0] - 0.81742) < 1e-5);
}

void EachNodeIsVisitedOnceAndAfterThoseItNeeds() {
  std::mt19937 random(2);
  for (int trial = 0; trial < 120; ++trial) {
    // From one tree to many, and from chains to bushes.
    const int size = 1 + random() % 6000, tree = 1 << trial % 14, reach = 1 << trial % 5 * 2;
    std::vector<int32_t> parents(size);
    for (int node = 0; node < size; ++node) {
      const int before = std::min(node % tree, reach);
      parents[node] = before == 0 ? kNoParent : node - 1 - static_cast<int>(random() % before);
    }
    parents.push_back(kPadding);
    Forest forest;
    CHECK(forest.Build(parents.data(), 1, size + 1, false, 0).empty());
    const bool up = random() % 2, reversed = random() % 2;
    Workers workers;
    workers.count = 1 + random() % 4;
    std::vector<int> visits(size + 1);
    int blocks = 0;
    Traverse(forest, up ? Direction::kUp : Direction::kDown, reversed, workers, [&] {
      return [&](Nodes block) {
        CHECK(block.size <= kBlockNodes);
        ++blocks;
        for (const int32_t node : block) CHECK(std::exchange(visits[node], blocks) == 0);
      };
    });
    CHECK(std::count(visits.begin(), visits.end(), 0) == 1 && visits[size] == 0);
    for (int node = 0; node < size; ++node) {
      if (parents[node] < 0) continue;
      const int later = visits[parents[node]] - visits[node];
      CHECK(up != reversed ? later > 0 : later < 0);
    }
  }
}

void NoPrefixOfATextIsReadPastItsEnd() {
  const std::string text = "(a [0, 1] - [2, 3] f: (MISSING \"\\x41\\065\\\n \") #| |# ';') ; c";
  for (size_t size = 1; size <= text.size(); ++size) {
    const FencedArray<char> prefix(size);
    text.copy(prefix.data(), size);
    for (const Dialect dialect :
         {Dialect::kPennTreebank, Dialect::kSExpression, Dialect::kTreeSitter}) {
      const ParsedTrees parsed = ParseBrackets({prefix.data(), size}, dialect, true);
      CHECK(parsed.error_offset < size);
      CHECK(size > text.rfind(')') || !parsed.error.empty());
    }
  }
}

void NoPartOfATreebankIsReadPastItsEnds() {
  const std::string text =
      "*x* a\r\n<S t=\"(\">b</S> /* c */\n1.\t(S ($( -) (A \\() (B \\)) (C )) (D \xc3\xa9)) # d";
  for (size_t start = 0; start < text.size(); ++start) {
    for (size_t size = 1; start + size <= text.size(); ++size) {
      const FencedArray<char> part(size);
      text.copy(part.data(), size, start);
      const ParsedTrees parsed = ParseOneTree({part.data(), size}, Dialect::kPennTreebank);
      CHECK(!parsed.error.empty() || parsed.sizes.size() == 1);
    }
  }
  CHECK(ParseOneTree(text, Dialect::kPennTreebank).parents.size() == 6);
}

}  // namespace
}  // namespace tf_plugin

int main() {
  using namespace tf_plugin;
  OnEveryInstructionSet(GradientsMatchDifferencesAndStayInBounds, TheForgetGateSeesTheParentsInput);
  EachNodeIsVisitedOnceAndAfterThoseItNeeds();
  NoPrefixOfATextIsReadPastItsEnd();
  NoPartOfATreebankIsReadPastItsEnds();
}
