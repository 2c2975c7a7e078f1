// The kernels of batch normalisation, dropout, attention and recurrences.
#include <optional>

#include "cc/core/nn/attention.h"
#include "cc/core/nn/batch_norm.h"
#include "cc/core/nn/dropout.h"
#include "cc/core/nn/recurrence.h"
#include "cc/kernels/nn/call.h"

namespace tf_plugin {
namespace {

class BatchNormKernel : public LayerKernel {
 public:
  using LayerKernel::LayerKernel;

  void Forward(Call& call) const {
    const Sizes x = call.ShapeOf(0, 1), channels{x.back()};
    nn::BatchNorm norm = NormOf(call, x);
    norm.finish.residual = call.Optional(3, x);
    float *const y = call.Output(x), *const mean = call.Output(channels);
    nn::BatchNormForward(norm, y, mean, call.Output(channels), call.machine);
  }

  void Backward(Call& call) const {
    const Sizes x = call.ShapeOf(0, 1), channels{x.back()};
    const nn::BatchNorm norm = NormOf(call, x);
    const bool had_residual = call.Has(3);
    const float *const y = call.Optional(3, x), *const mean = call.Input(4, channels);
    const float* const variance = call.Input(5, channels);
    const nn::BatchNormGradients gradients{
        call.Input(6, x),
        call.Input(7, channels),
        call.Input(8, channels),
        had_residual ? call.Output(x) : call.OutputOver(6),
        call.Output(channels),
        call.Output(channels),
        had_residual ? call.OutputOver(6) : call.Output(x, false)};
    nn::BatchNormBackward(norm, y, mean, variance, gradients, call.machine);
  }

 private:
  nn::BatchNorm NormOf(const Call& call, const Sizes& x) const {
    return {call.Input(0, x),
            RowsOf(x),
            x.back(),
            epsilon_,
            {call.Input(1, {x.back()}), call.Input(2, {x.back()}), nullptr, activation_}};
  }

  const float epsilon_ = Attribute<float>("epsilon");
  const nn::Activation activation_ = ActivationAttribute();
};

class DropoutKernel : public LayerKernel {
 public:
  using LayerKernel::LayerKernel;

  void Forward(Call& call) const {
    const Sizes shape = call.ShapeOf(0, 0);
    const nn::Dropout dropout = DropoutOf(call, 1);
    const float* const x = call.Input(0, shape);
    nn::Drop(dropout, x, shape.empty() ? 1 : RowsOf(shape) * shape.back(), call.OutputOver(0),
             call.machine);
  }

 protected:
  nn::Dropout DropoutOf(const Call& call, int seed_input) const {
    const int32_t* const seed = call.Input<int32_t>(seed_input, {2});
    return {seed[0], seed[1], rate_, gain_};
  }

 private:
  const float rate_ = Attribute<float>("rate"), gain_ = Attribute<float>("gain");
};

class AttentionKernel : public DropoutKernel {
 public:
  using DropoutKernel::DropoutKernel;

  void Attend(Call& call) const {
    const nn::Attention a = AttentionOf(call);
    float* const output = call.Output({a.batch, a.queries, a.heads, a.value_size});
    nn::Attend(a, output, call.Output({a.batch, a.heads, a.queries, 2}), call.machine);
  }

  void Backward(Call& call) const {
    const nn::Attention a = AttentionOf(call);
    const Sizes shape{a.batch, a.queries, a.heads, a.value_size};
    const float* const output = call.Input(6, shape);
    const float* const statistics = call.Input(7, {a.batch, a.heads, a.queries, 2});
    const nn::AttentionGradients gradients{
        call.Input(8, shape), call.Output(call.ShapeOf(0, 4)), call.Output(call.ShapeOf(1, 4)),
        call.Output(call.ShapeOf(2, 4)),
        call.Output({a.batch, a.heads, a.queries, a.keys}, for_bias_)};
    nn::AttendBackward(a, output, statistics, gradients, call.machine);
  }

 private:
  template <class T>
  static nn::OverScores<T> Broadcast(const Call& call, int input, const Sizes& scores) {
    if (!call.Has(input)) return {};
    Sizes shape = call.ShapeOf(input, 4, 4);
    nn::OverScores<T> array;
    for (int64_t i = 3, stride = 1; i >= 0; stride *= shape[i--]) {
      if (shape[i] != 1) shape[i] = scores[i];
      array.strides[i] = shape[i] == 1 ? 0 : stride;
    }
    array.data = call.Input<T>(input, shape);
    return array;
  }

  nn::Attention AttentionOf(const Call& call) const {
    const Sizes query = call.ShapeOf(0, 4, 4), value = call.ShapeOf(2, 4, 4);
    const int64_t batch = query[0], keys = value[1], heads = query[2];
    const Sizes scores{batch, heads, query[1], keys};
    Require(query[3] > 0 && value[3] > 0, "the heads' sizes must be positive");
    return {call.Input(0, query),
            call.Input(1, {batch, keys, heads, query[3]}),
            call.Input(2, {batch, keys, heads, value[3]}),
            batch,
            query[1],
            keys,
            heads,
            query[3],
            value[3],
            scale_,
            Broadcast<float>(call, 3, scores),
            Broadcast<bool>(call, 4, scores),
            is_causal_,
            blind_queries_average_,
            call.Has(5) ? std::optional(DropoutOf(call, 5)) : std::nullopt};
  }

  const float scale_ = Attribute<float>("scale");
  const bool is_causal_ = Attribute<bool>("is_causal"), for_bias_ = Attribute<bool>("for_bias");
  const bool blind_queries_average_ = Attribute<bool>("blind_queries_average");
};

class RecurrenceKernel : public LayerKernel {
 public:
  using LayerKernel::LayerKernel;

  void Forward(Call& call) const {
    const nn::Recurrence r = RecurrenceOf(call);
    const float* const inputs = call.Input(0, {r.batch, r.steps, r.gates() * r.units});
    const float* const bias = call.Optional(2, {r.gates() * r.units});
    float* const sequence = call.Output({r.batch, r.steps, r.units});
    float* const last_h = call.Output({r.batch, r.units});
    float* const last_c = call.Output({r.batch, r.units}, is_lstm_);
    float* const kept = call.Output({r.batch, r.steps, r.kept() * r.units});
    nn::Recur(r, inputs, bias, sequence, last_h, last_c, kept, call.machine);
  }

  void Backward(Call& call) const {
    const nn::Recurrence r = RecurrenceOf(call);
    const Sizes steps{r.batch, r.steps, r.units}, state{r.batch, r.units};
    const float* const sequence = call.Input(6, steps);
    const float* const kept = call.Input(7, WithLast(steps, r.kept() * r.units));
    call.Input(0, WithLast(steps, r.gates() * r.units));
    const nn::RecurrenceGradients gradients{call.Input(8, steps),
                                            call.Input(9, state),
                                            is_lstm_ ? call.Input(10, state) : nullptr,
                                            call.OutputOver(0),
                                            call.Output(call.ShapeOf(1, 2)),
                                            call.Output(call.ShapeOf(2, 1), call.Has(2)),
                                            call.Output(state),
                                            call.Output(state, is_lstm_)};
    nn::RecurBackward(r, sequence, kept, gradients, call.machine);
  }

 private:
  nn::Recurrence RecurrenceOf(const Call& call) const {
    const Sizes inputs = call.ShapeOf(0, 3, 3);
    const int64_t batch = inputs[0], units = call.ShapeOf(1, 2, 2)[0];
    const int64_t width = (is_lstm_ ? 4 : 3) * units;
    const nn::Cell cell = is_lstm_                     ? nn::Cell::kLstm
                          : cell_ == "gru_reset_after" ? nn::Cell::kGruResetAfter
                                                       : nn::Cell::kGruResetBefore;
    Require(!call.Optional(2, {width}) || cell == nn::Cell::kGruResetAfter,
            "only gru_reset_after takes a bias");
    return {cell,
            batch,
            inputs[1],
            units,
            backwards_,
            call.Input(1, {units, width}),
            call.Optional<bool>(5, {batch, inputs[1]}),
            call.Input(3, {batch, units}),
            call.Input(4, is_lstm_ ? Sizes{batch, units} : Sizes{0})};
  }

  const std::string cell_ = Attribute<std::string>("cell");
  const bool is_lstm_ = cell_ == "lstm", backwards_ = Attribute<bool>("backwards");
};

TF_PLUGIN_REGISTER_METHOD("FastBatchNorm", BatchNormKernel, Forward);
TF_PLUGIN_REGISTER_METHOD("FastBatchNormGrad", BatchNormKernel, Backward);
TF_PLUGIN_REGISTER_METHOD("FastDropout", DropoutKernel, Forward);
TF_PLUGIN_REGISTER_METHOD("FastAttention", AttentionKernel, Attend);
TF_PLUGIN_REGISTER_METHOD("FastAttentionGrad", AttentionKernel, Backward);
TF_PLUGIN_REGISTER_METHOD("FastRecurrence", RecurrenceKernel, Forward);
TF_PLUGIN_REGISTER_METHOD("FastRecurrenceGrad", RecurrenceKernel, Backward);

}  // namespace
}  // namespace tf_plugin
