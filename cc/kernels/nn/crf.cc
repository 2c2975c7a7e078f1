// The kernels of a linear-chain conditional random field.
#include "cc/core/nn/crf.h"

#include "cc/kernels/nn/call.h"

namespace tf_plugin {
namespace {

class CrfKernel : public LayerKernel {
 public:
  using LayerKernel::LayerKernel;

  void LogNorm(Call& call) const {
    const nn::Crf crf = WithTags(call);
    nn::CrfLogNorm(crf, call.Output({crf.batch}), call.machine);
  }

  void Backward(Call& call) const {
    const nn::Crf crf = WithTags(call);
    const void* const upstream = call.Input<void>(4, {crf.batch});
    void* const of_potentials = call.Output({crf.batch, crf.steps, crf.classes});
    void* const of_transitions = call.Output({crf.classes, crf.classes});
    nn::CrfLogNormBackward(crf, upstream, of_potentials, of_transitions, call.machine);
  }

  void Decode(Call& call) const {
    const nn::Crf crf = WithoutTags(call);
    void* const tags = call.Output({crf.batch, crf.steps});
    nn::CrfDecode(crf, static_cast<int32_t*>(tags), call.Output({crf.batch}), call.machine);
  }

 private:
  nn::Crf WithoutTags(const Call& call) const {
    const Sizes shape = call.ShapeOf(0, 3, 3);
    const int64_t batch = shape[0], classes = shape[2];
    Require(classes > 0, "potentials must have at least one tag");
    return {call.Input<void>(0, shape),
            call.Input<void>(1, {classes, classes}),
            call.Input<int64_t>(2, {batch}),
            nullptr,
            batch,
            shape[1],
            classes,
            input_type(0) == tf::DT_DOUBLE};
  }

  nn::Crf WithTags(const Call& call) const {
    nn::Crf crf = WithoutTags(call);
    crf.tags = call.Optional<int64_t>(3, {crf.batch, crf.steps});
    for (int64_t b = 0; crf.tags && b < crf.batch; ++b) {
      for (int64_t t = 0; t < crf.Length(b); ++t) {
        const int64_t tag = crf.tags[b * crf.steps + t];
        Require(0 <= tag && tag < crf.classes, "tags must be from 0 to ", crf.classes - 1, "; got ",
                tag, " at step ", t, " of sequence ", b);
      }
    }
    return crf;
  }
};

TF_PLUGIN_REGISTER_METHOD("CrfLogNorm", CrfKernel, LogNorm);
TF_PLUGIN_REGISTER_METHOD("CrfLogNormGrad", CrfKernel, Backward);
TF_PLUGIN_REGISTER_METHOD("CrfDecode", CrfKernel, Decode);

}  // namespace
}  // namespace tf_plugin
