#include <cmath>
#include <vector>

#include "cc/core/elementwise/evaluate.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

constexpr Storage kWide = Storage::kWide;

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
    Executable<double> executable;
    CHECK(DecodeRegion(kRegion, region).empty());
    const Signature signature{{kWide, kWide, kWide}, {kWide, Storage::kBool, kWide, kWide}};
    CHECK(
        executable.Prepare(region, signature, {{rows, columns}, {columns}, {rows, 1}}, set, nullptr)
            .empty());
    for (const Array& array : executable.plan.arrays)
      CHECK(array.kind != Array::kTemporary || rows == 1);
    const Arguments arguments{{x.data(), row.data(), column.data()},
                              {y.data(), positive.data(), by_row.data(), by_column.data()}};
    CHECK(Evaluate(executable, arguments, Workers()).empty());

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

void ASoftmaxWorksInPlaceAndStoresNothingWhole(InstructionSet set) {
  constexpr int64_t kRows = 501, kColumns = 97;
  const FencedArray<double> x(kRows * kColumns);
  for (int64_t i = 0; i < kRows * kColumns; ++i) x[i] = std::log(1 + i % kColumns) + i / kColumns;
  Region region;
  Executable<double> executable;
  CHECK(DecodeRegion("region 2\ninput\nreduce_max 1 0\nsubtract 0 1\nexp 2\nreduce_sum 1 3\n"
                     "divide 3 4\noutput 5",
                     region)
            .empty());
  CHECK(executable.Prepare(region, {{kWide}, {kWide}}, {{kRows, kColumns}}, set, nullptr).empty());
  for (const Array& array : executable.plan.arrays)
    CHECK(array.kind != Array::kTemporary || array.in_blocks);
  CHECK(Evaluate(executable, {{x.data()}, {x.data()}}, Workers()).empty());
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    CHECK(std::abs(x[i] - (1.0 + i % kColumns) / (kColumns * (kColumns + 1) / 2)) < 1e-13);
  }
}

void AShapeTooLargeIsRefused() {
  Region region;
  Plan plan;
  CHECK(DecodeRegion("region 1\ninput\ninput\nadd 0 1\noutput 2", region).empty());
  const int64_t large = int64_t{1} << 40;
  CHECK(
      MakePlan(region, {{kWide, kWide}, {kWide}}, {{large, 1}, {large}}, plan).find("too large") !=
      std::string::npos);
}

}  // namespace
}  // namespace tf_plugin

int main() {
  using namespace tf_plugin;
  OnEveryInstructionSet(BroadcastsAndSumsStayInBounds, ASoftmaxWorksInPlaceAndStoresNothingWhole);
  AShapeTooLargeIsRefused();
}
