#include <cmath>
#include <vector>

#include "cc/core/elementwise/evaluate.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

// y = tanh(x + row) * column, whether y > 0, and y summed down to the row and to the column.
constexpr char kRegion[] = R"(region 1
input
input
input
add 0 1
tanh 3
multiply 4 2
constant 0
greater 5 6
sum_to 5 1
sum_to 5 2
output 5 7 8 9
)";

void BroadcastsAndSumsStayInBounds(InstructionSet set) {
  for (const auto& [rows, columns] :
       {std::pair<int64_t, int64_t>{1, 1}, {3, 5}, {701, 333}, {40'001, 3}}) {
    const FencedArray<double> x(rows * columns), row(columns), column(rows), y(rows * columns),
        by_row(columns), by_column(rows);
    const FencedArray<bool> positive(rows * columns);
    int count = 0;
    for (const auto* array : {&x, &row, &column}) {
      for (double& value : *array) value = std::sin(++count);
    }
    Region region;
    Plan plan;
    CHECK(DecodeRegion(kRegion, region).empty());
    CHECK(MakePlan(region, {{rows, columns}, {columns}, {rows, 1}}, {false, false, false},
                   {false, true, false, false}, plan)
              .empty());
    for (const Array& array : plan.arrays) CHECK(array.kind != Array::kTemporary || rows == 1);
    const Evaluation evaluation{region,
                                plan,
                                {},
                                {x.data(), row.data(), column.data()},
                                {y.data(), positive.data(), by_row.data(), by_column.data()}};
    CHECK(Evaluate<double>(evaluation, Workers(), set).empty());

    for (int64_t i = 0; i < rows * columns; ++i) {
      const double expected = std::tanh(x[i] + row[i % columns]) * column[i / columns];
      CHECK(std::abs(y[i] - expected) < 1e-15);
      CHECK(positive[i] == (expected > 0));
      by_row[i % columns] -= expected;
      by_column[i / columns] -= expected;
    }
    for (const auto* array : {&by_row, &by_column}) {
      for (const double left : *array) CHECK(std::abs(left) < 1e-9);
    }
  }
}

void AShapeTooLargeIsRefused() {
  Region region;
  Plan plan;
  CHECK(DecodeRegion("region 1\ninput\ninput\nadd 0 1\noutput 2", region).empty());
  const int64_t large = int64_t{1} << 40;
  CHECK(MakePlan(region, {{large, 1}, {large}}, {false, false}, {false}, plan).find("too large") !=
        std::string::npos);
}

}  // namespace
}  // namespace tf_plugin

int main() {
  using namespace tf_plugin;
  OnEveryInstructionSet(BroadcastsAndSumsStayInBounds);
  AShapeTooLargeIsRefused();
}
