"""Everyday models in Keras."""

import importlib
from typing import Any

import keras
from keras import layers

from benchmarks.steps.workloads import RESNET_WIDTHS


def lenet() -> keras.Model:
    def stage(filters: int) -> list[keras.Layer]:
        return [layers.Conv2D(filters, 5, padding="same", activation="relu"), layers.MaxPool2D()]

    head = layers.Flatten(), layers.Dense(512, "relu"), layers.Dropout(0.5), layers.Dense(10)
    return keras.Sequential([keras.Input([28, 28, 1]), *stage(32), *stage(64), *head])


def resnet() -> keras.Model:
    def unit(x: Any, filters: int, size: int, stride: int = 1) -> Any:
        convolved = layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization()(convolved)

    images = keras.Input([32, 32, 3])
    x = layers.ReLU()(unit(images, 16, 3))
    for filters in RESNET_WIDTHS:
        stride = 1 + (filters != x.shape[-1])
        body = unit(layers.ReLU()(unit(x, filters, 3, stride)), filters, 3)
        x = layers.ReLU()(body + (x if stride == 1 else unit(x, filters, 1, 2)))
    return keras.Model(images, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def mobilenet() -> keras.Model:
    options = {"weights": None, "classes": 10, "classifier_activation": None}
    return keras.applications.MobileNetV2((128, 128, 3), **options)


def mlp() -> keras.Model:
    model = keras.Sequential([keras.Input([100])])
    for _ in range(4):
        for layer in (layers.Dense(256), layers.BatchNormalization(), layers.ReLU()):
            model.add(layer)
        model.add(layers.Dropout(0.2))
    model.add(layers.Dense(10))
    return model


def _encoded(tokens: Any, words: int, causal: bool) -> Any:
    x = layers.Embedding(words, 256)(tokens)
    for _ in range(4):
        attended = layers.MultiHeadAttention(4, 64)(x, x, use_causal_mask=causal)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
        mixed = layers.Dense(256)(layers.Dense(1024, "gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(mixed))
    return x


def transformer() -> keras.Model:
    tokens = keras.Input([128], dtype="int32")
    pooled = layers.GlobalAveragePooling1D()(_encoded(tokens, 8000, causal=False))
    return keras.Model(tokens, layers.Dense(2)(pooled))


def language_model() -> keras.Model:
    tokens = keras.Input([512], dtype="int32")
    return keras.Model(tokens, layers.Dense(16000)(_encoded(tokens, 16000, causal=True)))


def lstm() -> keras.Model:
    both = [layers.Bidirectional(layers.LSTM(64, return_sequences=x)) for x in (True, False)]
    start = keras.Input([200], dtype="int32"), layers.Embedding(20000, 128)
    return keras.Sequential([*start, *both, layers.Dense(2)])


def _on_tokens(task: keras.Model, length: int) -> keras.Model:
    tokens = keras.Input([length], dtype="int32")
    return keras.Model(tokens, task({"token_ids": tokens, "padding_mask": tokens >= 0}))


def distilbert() -> keras.Model:
    models = importlib.import_module("keras_hub").models
    backbone = models.DistilBertBackbone(30522, 6, 12, 768, 3072)
    return _on_tokens(models.DistilBertTextClassifier(backbone, 2, preprocessor=None), 128)


def gpt2() -> keras.Model:
    models = importlib.import_module("keras_hub").models
    return _on_tokens(models.GPT2CausalLM(models.GPT2Backbone(50257, 6, 12, 768, 3072)), 256)
