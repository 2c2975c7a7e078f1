#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cc/core/trees/one_tree.h"
#include "cc/kernels/common/native_kernel.h"
#include "cc/kernels/trees/json_reader.h"

namespace tf_plugin {
namespace {

class DecodeKernel : public NativeKernel {
 public:
  explicit DecodeKernel(tf::OpKernelConstruction* context) : NativeKernel(context) {
    std::string format;
    OP_REQUIRES_OK(context, context->GetAttr("format", &format));
    OP_REQUIRES_OK(context, context->GetAttr("tree_key", &layout_.tree_key));
    OP_REQUIRES_OK(context, context->GetAttr("label_key", &layout_.label_key));
    OP_REQUIRES_OK(context, context->GetAttr("children_key", &layout_.children_key));
    OP_REQUIRES_OK(context, context->GetAttr("token_key", &layout_.token_key));
    OP_REQUIRES_OK(context, context->GetAttr("edge_key", &layout_.edge_key));
    layout_.py150 = format == "py150";
    if (format != "json" && !layout_.py150) dialect_ = DialectNamed(format);
  }

 private:
  absl::Status Run(tf::OpKernelContext* context) const override {
    if (context->input(0).dims() != 1) {
      return InvalidArgument("strings must have shape [trees]; got ",
                             context->input(0).shape().DebugString());
    }
    const auto strings = context->input(0).flat<tf::tstring>();
    const int64_t count = strings.size();
    double bytes = 0;
    for (int64_t i = 0; i < count; ++i) bytes += strings(i).size();
    const double cycles_per_tree = 500 + 20 * bytes / std::max<int64_t>(count, 1);

    std::vector<ParsedTrees> trees(count);
    ParallelFor(context, count, cycles_per_tree, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const std::string_view bytes(strings(i).data(), strings(i).size());
        trees[i] = dialect_ ? ParseOneTree(bytes, *dialect_) : ParseOneJsonTree(bytes, layout_);
      }
    });

    tf::Tensor* outputs[5];
    TF_PLUGIN_RETURN_IF_ERROR(AllocateOutput(context, 0, {count + 1}, &outputs[0]));
    int64_t* const splits = outputs[0]->flat<int64_t>().data();
    splits[0] = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (!trees[i].error.empty()) return InvalidArgument("strings[", i, "], ", trees[i].error);
      splits[i + 1] = splits[i] + trees[i].parents.size();
    }
    if (splits[count] >= int64_t{1} << 31) {
      return InvalidArgument("a batch must have fewer than 2^31 nodes; got ", splits[count]);
    }
    // AllocateOutput is for numbers alone.
    for (int i = 1; i < 5; ++i) {
      TF_PLUGIN_RETURN_IF_ERROR(context->allocate_output(i, {splits[count]}, &outputs[i]));
    }
    ParallelFor(context, count, cycles_per_tree / 4, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const ParsedTrees& tree = trees[i];
        std::copy(tree.parents.begin(), tree.parents.end(),
                  outputs[1]->flat<int32_t>().data() + splits[i]);
        tf::Tensor** output = outputs + 2;
        for (const auto* column : {&tree.labels, &tree.tokens, &tree.edges}) {
          tf::tstring* to = (*output++)->flat<tf::tstring>().data() + splits[i];
          for (const int32_t symbol : *column) {
            if (symbol != 0) *to = tree.symbols[symbol].text;
            ++to;
          }
        }
      }
    });
    return absl::OkStatus();
  }

  std::optional<Dialect> dialect_;  // JSON has none.
  JsonLayout layout_;
};

REGISTER_KERNEL_BUILDER(Name("DecodeTrees").Device(tf::DEVICE_CPU), DecodeKernel);

}  // namespace
}  // namespace tf_plugin
