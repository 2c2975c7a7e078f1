"""The same models in PyTorch."""

import importlib
from typing import Any

import torch
from torch import nn

from benchmarks.steps.workloads import RESNET_WIDTHS


class _Apply(nn.Module):
    """Calls `function(x, *parts)`."""

    def __init__(self, function: Any, *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x: Any) -> Any:
        return self.function(x, *self.parts)


def _residual(body: nn.Module, shortcut: nn.Module | None = None) -> nn.Module:
    return _Apply(lambda x, body, shortcut: body(x) + shortcut(x), body, shortcut or nn.Identity())


def _unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _pooled_head(features: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, 10)]


def lenet() -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]

    head = nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, 10)
    return nn.Sequential(*stage(1, 32), *stage(32, 64), *head)


def resnet() -> nn.Module:
    parts, inputs = [_unit(3, 16, 3), nn.ReLU()], 16
    for width in RESNET_WIDTHS:
        stride = 1 + (width != inputs)
        body = nn.Sequential(_unit(inputs, width, 3, stride), nn.ReLU(), _unit(width, width, 3))
        parts += [_residual(body, _unit(inputs, width, 1, 2) if stride > 1 else None), nn.ReLU()]
        inputs = width
    return nn.Sequential(*parts, *_pooled_head(64))


def mobilenet() -> nn.Module:
    parts, inputs = [_unit(3, 32, 3, 2), nn.ReLU6()], 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for outputs, count, stride in stages:
        for block in range(count):
            wide = inputs if outputs == 16 else 6 * inputs
            expansion = [_unit(inputs, wide, 1), nn.ReLU6()] if wide > inputs else []
            depthwise = _unit(wide, wide, 3, 1 if block else stride, wide)
            body = nn.Sequential(*expansion, depthwise, nn.ReLU6(), _unit(wide, outputs, 1))
            parts.append(_residual(body) if block else body)
            inputs = outputs
    return nn.Sequential(*parts, _unit(320, 1280, 1), nn.ReLU6(), *_pooled_head(1280))


def mlp() -> nn.Module:
    parts: list[nn.Module] = []
    for inputs in (100, 256, 256, 256):
        parts += [nn.Linear(inputs, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential(*parts, nn.Linear(256, 10))


def _encoder(words: int, causal: bool) -> list[nn.Module]:
    def attend(x: Any) -> Any:
        query, key, value = x.view(*x.shape[:2], 3, 4, 64).permute(2, 0, 3, 1, 4)
        heads = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
        return heads.transpose(1, 2).flatten(2)

    parts: list[nn.Module] = [nn.Embedding(words, 256)]
    for _ in range(4):
        attention = nn.Linear(256, 768), _Apply(attend), nn.Linear(256, 256)
        for body in (attention, (nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))):
            parts += [_residual(nn.Sequential(*body, nn.Dropout(0.1))), nn.LayerNorm(256)]
    return parts


def transformer() -> nn.Module:
    return nn.Sequential(*_encoder(8000, False), _Apply(lambda x: x.mean(1)), nn.Linear(256, 2))


def language_model() -> nn.Module:
    return nn.Sequential(*_encoder(16000, True), nn.Linear(256, 16000))


def lstm() -> nn.Module:
    both = nn.LSTM(128, 64, 2, batch_first=True, bidirectional=True)
    last = _Apply(lambda result: torch.cat(tuple(result[1][0][-2:]), 1))
    return nn.Sequential(nn.Embedding(20000, 128), both, last, nn.Linear(128, 2))


def distilbert() -> nn.Module:
    hub = importlib.import_module("transformers")
    model = hub.DistilBertForSequenceClassification(hub.DistilBertConfig())
    return _Apply(lambda x, model: model(x).logits, model)


def gpt2() -> nn.Module:
    hub = importlib.import_module("transformers")
    model = hub.GPT2LMHeadModel(hub.GPT2Config(n_layer=6, use_cache=False))
    return _Apply(lambda x, model: model(x).logits, model)
