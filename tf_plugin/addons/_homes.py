"""The names of tensorflow-addons 0.23 that are not in this area, and what to use instead.

The errors come from here, and so does the table in docs/migration.md.
"""

# For each module: names, and their replacement or None.
REPLACEMENTS: dict[str, dict[str, str | None]] = {
    "activations": {},
    "image": {
        "get_ndims": "`tf.rank`",
        "to_4D_image from_4D_image wrap unwrap": None,
    },
    "layers": {
        "EmbeddingBag": "`keras.layers.Embedding`, then a weighted sum or mean",
        "MultiHeadAttention": "`keras.layers.MultiHeadAttention`",
        "Snake": "`keras.layers.Activation` of `tfa.activations.snake`, at a fixed frequency",
        "Sparsemax": "`keras.layers.Activation` of `tfa.activations.sparsemax`",
        "SpatialPyramidPooling2D": "a `tfa.layers.AdaptiveAveragePooling2D` for each level",
        "CorrelationCost ESN FilterResponseNormalization MaxUnpooling2D MaxUnpooling2DV2 Maxout "
        "NoisyDense PoincareNormalize PolynomialCrossing TLU": None,
    },
    "losses": {
        "NpairsLoss NpairsMultilabelLoss npairs_loss npairs_multilabel_loss": (
            "`keras.losses.categorical_crossentropy` from logits. A pair's target is its number "
            "of shared labels, divided by the row's sum"
        ),
        "LiftedStructLoss SparsemaxLoss WeightedKappaLoss lifted_struct_loss sparsemax_loss "
        "angular_distance pairwise_distance": None,
    },
    "metrics": {
        "MeanMetricWrapper": "`keras.metrics.MeanMetricWrapper`",
        "hamming_distance hamming_loss_fn": "`tfa.metrics.HammingLoss`",
        "GeometricMean": "`scipy.stats.gmean`, after `predict`",
        "HarmonicMean": "`scipy.stats.hmean`, after `predict`",
        "KendallsTauB KendallsTauC": "`scipy.stats.kendalltau`, after `predict`",
        "PearsonsCorrelation": "`scipy.stats.pearsonr`, after `predict`",
        "SpearmansRank": "`scipy.stats.spearmanr`, after `predict`",
        "MultiLabelConfusionMatrix": (
            "`sklearn.metrics.multilabel_confusion_matrix`, after `predict`"
        ),
    },
    "optimizers": {
        "KerasLegacyOptimizer": "`keras.optimizers.Optimizer`",
        "fit_bn": "calls of the model on the training data, with `training=True`",
    },
    "text": {
        "CrfDecodeForwardRnnCell": "`tfa.text.crf_decode_forward`",
        "skip_gram_sample skip_gram_sample_with_text_vocab": (
            "`tf.keras.preprocessing.sequence.skipgrams`, on lists of ids"
        ),
        "parse_time": None,
    },
    # The modules from here on are missing as a whole.
    "callbacks": {
        "AverageModelCheckpoint": (
            "`keras.callbacks.ModelCheckpoint`, inside `keras.callbacks.SwapEMAWeights`, with an "
            "optimizer that has `use_ema=True`"
        ),
        "TQDMProgressBar": "`tqdm.keras.TqdmCallback`",
        "TimeStopping": "a `keras.callbacks.LambdaCallback` that sets `model.stop_training`",
    },
    "options": {
        "disable_custom_kernel enable_custom_kernel": "the scope `tf_plugin.portable`",
        "is_custom_kernel_disabled warn_fallback": None,
    },
    "register": {
        "register_all register_custom_kernels register_keras_objects": (
            "`import tf_plugin`, which registers everything"
        ),
    },
    "rnn": {
        "ESNCell LayerNormLSTMCell LayerNormSimpleRNNCell NASCell PeepholeLSTMCell": None,
    },
    "seq2seq": {
        "BahdanauAttention": "`keras.layers.AdditiveAttention`",
        "LuongAttention": "`keras.layers.Attention`",
        "SequenceLoss sequence_loss": (
            "`keras.losses.SparseCategoricalCrossentropy` from logits, with sample weights"
        ),
        "BeamSearchDecoder GreedyEmbeddingSampler SampleEmbeddingSampler": "`keras_hub.samplers`",
        "tile_batch": "`tf.repeat` along axis 0",
        "AttentionMechanism AttentionWrapper AttentionWrapperState BahdanauMonotonicAttention "
        "BaseDecoder BasicDecoder BasicDecoderOutput BeamSearchDecoderOutput "
        "BeamSearchDecoderState CustomSampler Decoder FinalBeamSearchDecoderOutput "
        "InferenceSampler LuongMonotonicAttention Sampler ScheduledEmbeddingTrainingSampler "
        "ScheduledOutputTrainingSampler TrainingSampler dynamic_decode gather_tree "
        "gather_tree_from_array hardmax monotonic_attention safe_cumprod": None,
    },
    "utils": {
        "keras_utils": "`keras.losses.Loss` as the base of a loss",
        "types": "`typing.Any`",
        "resource_loader": "`tf_plugin.extend.load`",
    },
    "version": {"INCLUSIVE_MIN_TF_VERSION EXCLUSIVE_MAX_TF_VERSION": None},
}
# Addons also had these at its top level.
SHORTCUTS = {"register_all": "register", "types": "utils"}

# The files that each module had. Here each is another name for the module itself.
FILES = {
    "activations": "gelu hardshrink lisht mish rrelu snake softshrink sparsemax tanhshrink",
    "image": "color_ops compose_ops connected_components cutout_ops dense_image_warp "
    "distance_transform distort_image_ops filters interpolate_spline resampler_ops "
    "sparse_image_warp transform_ops translate_ops utils",
    "layers": "adaptive_pooling crf embedding_bag esn gelu max_unpooling_2d max_unpooling_2d_v2 "
    "maxout multihead_attention noisy_dense normalizations optical_flow poincare polynomial snake "
    "sparsemax spatial_pyramid_pooling spectral_normalization stochastic_depth tlu wrappers",
    "losses": "contrastive focal_loss giou_loss kappa_loss lifted metric_learning npairs quantiles "
    "triplet",
    "metrics": "cohens_kappa f_scores geometric_mean hamming harmonic_mean "
    "matthews_correlation_coefficient multilabel_confusion_matrix r_square streaming_correlations "
    "utils",
    "optimizers": "adabelief average_wrapper cocob conditional_gradient cyclical_learning_rate "
    "discriminative_layer_training lamb lazy_adam lookahead moving_average novograd "
    "proximal_adagrad rectified_adam stochastic_weight_averaging utils weight_decay_optimizers "
    "yogi",
    "text": "crf crf_wrapper parse_time_op skip_gram_ops",
}
