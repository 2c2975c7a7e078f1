#include "cc/core/optimizers/update_jobs.h"

#include "cc/core/elementwise/shapes.h"
#include "cc/core/random/noise.h"
#include "cc/core/runtime/words.h"

namespace tf_plugin {
namespace {

constexpr size_t kMostAxes = 63;

bool ParseBelow(std::string_view word, int64_t limit, int& value) {
  return Parse(word, value) && value >= 0 && value < limit;
}

class Decoder {
 public:
  Decoder(int variables, int inputs, UpdateJobs& decoded)
      : inputs_(inputs), owners_(variables), decoded_(decoded) {}

  std::string Line(std::string_view words) {
    const std::string_view name = Take(words, ' ');
    if (name == "job") return Job(words);
    if (decoded_.jobs.empty()) return "expected a job";
    UpdateJob& job = decoded_.jobs.back();
    if (name == "run") return Run(words, job);
    const bool is_lazy = name == "lazy" && ParseBelow(words, inputs_ - 1, job.lazy_input);
    return is_lazy ? "" : "expected \"job\", \"run\", or \"lazy\" and a sparse input";
  }

 private:
  std::string Job(std::string_view words) {
    const std::string_view type = Take(words, ' ');
    if (type != "float32" && type != "float64") return "a job computes in float32 or float64";
    UpdateJob& job = decoded_.jobs.emplace_back(UpdateJob{type == "float64"});
    while (!words.empty()) {
      int64_t& size = job.shape.emplace_back();
      if (!Parse(Take(words, ' '), size) || size < 0) return "a size is not a count";
    }
    const int64_t size = job.shape.size() > kMostAxes ? -1 : SizeOf(job.shape);
    return size < 0 || size > kMaxNoiseElements ? "the shape is too large" : "";
  }

  std::string Run(std::string_view words, UpdateJob& job) {
    UpdateRun& run = job.runs.emplace_back();
    if (!ParseBelow(Take(words, ' '), decoded_.regions.size(), run.region)) return "no such region";
    for (bool writes = false; !words.empty();) {
      const std::string_view word = Take(words, ' ');
      if (word == ">" && !writes) {
        writes = true;
        continue;
      }
      UpdateOperand operand{static_cast<UpdateOperand::Kind>(word.empty() ? ' ' : word[0])};
      if (word.empty() || !Operand(word.substr(1), writes, job, operand)) {
        return "\"" + std::string(word.substr(0, 20)) + "\" cannot be " +
               (writes ? "written" : "read") + " here";
      }
      for (const UpdateOperand& other : run.outputs) {
        if (other.kind == operand.kind && other.index == operand.index) return "outputs repeat";
      }
      (writes ? run.outputs : run.inputs).push_back(operand);
    }
    const Region& region = decoded_.regions[run.region];
    const bool fits = static_cast<int>(run.inputs.size()) == region.inputs &&
                      run.outputs.size() == region.outputs.size();
    return fits ? "" : "the region has another number of inputs or outputs";
  }

  bool Operand(std::string_view number, bool writes, UpdateJob& job, UpdateOperand& operand) {
    switch (operand.kind) {
      case UpdateOperand::kVariable: {
        if (!ParseBelow(number, owners_.size(), operand.index)) return false;
        size_t& owner = owners_[operand.index];
        if (owner == 0) owner = decoded_.jobs.size();
        return owner == decoded_.jobs.size();
      }
      case UpdateOperand::kInput:
      case UpdateOperand::kGradient:
        return !writes && ParseBelow(number, inputs_, operand.index);
      case UpdateOperand::kSparse:
        return !writes && ParseBelow(number, inputs_ - 1, operand.index);
      case UpdateOperand::kNoise:
        return !writes && ParseBelow(Take(number, '.'), kMaxNoiseVariables, operand.index) &&
               ParseBelow(number, kMaxNoiseDraws, operand.draw);
      case UpdateOperand::kTemporary:
        if (!writes) return ParseBelow(number, job.temporaries, operand.index);
        return Parse(number, operand.index) && operand.index == job.temporaries++;
      case UpdateOperand::kTotal:
        return writes && (number.empty() || ParseBelow(number, decoded_.totals, operand.index));
    }
    return false;
  }

  const int inputs_;
  std::vector<size_t> owners_;  // For each variable: its job, counted from 1.
  UpdateJobs& decoded_;
};

}  // namespace

std::string DecodeUpdate(std::string_view regions, std::string_view jobs, int variables, int inputs,
                         int totals, UpdateJobs& decoded) {
  decoded = {};
  decoded.totals = totals;
  while (!regions.empty()) {
    const std::string_view text = regions.substr(0, regions.find("\nregion "));
    regions.remove_prefix(std::min(text.size() + 1, regions.size()));
    Region& region = decoded.regions.emplace_back();
    if (std::string fault = DecodeRegion(text, region); !fault.empty()) return fault;
    if (!region.calls.empty()) return "an update cannot call a backend";
  }
  if (!IsPrintable(jobs) || Take(jobs, '\n') != "update 1") {
    return "the jobs are not ASCII text that starts with \"update 1\"";
  }
  Decoder decoder(variables, inputs, decoded);
  for (int64_t number = 2; !jobs.empty(); ++number) {
    if (const std::string fault = decoder.Line(Take(jobs, '\n')); !fault.empty()) {
      return "line " + std::to_string(number) + " of the jobs: " + fault;
    }
  }
  return "";
}

}  // namespace tf_plugin
