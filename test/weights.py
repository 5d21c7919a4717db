"""Thin networks with random weights, in the layouts that their authors publish."""

import json

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional


def vgg16(width=8):
    layers, channels = [], 3
    for count in (2, 2, 3, 3, 3):
        for _ in range(count):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return _lively(nn.Sequential(*layers[:-2]))


class Bottleneck(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, 8, 1, bias=False), nn.BatchNorm2d(8)
        self.conv2, self.bn2 = nn.Conv2d(8, 8, 3, stride, 1, bias=False), nn.BatchNorm2d(8)
        self.conv3, self.bn3 = nn.Conv2d(8, outputs, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if inputs != outputs:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return functional.relu(self.bn3(self.conv3(y)) + self.downsample(x))


def resnet():
    stem = [nn.Conv2d(3, 8, 7, 2, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    stages = [nn.Sequential(Bottleneck(8, 16, 1), Bottleneck(16, 16, 1))]
    stages += [nn.Sequential(Bottleneck(width, width + 8, 2)) for width in (16, 24, 32)]
    return _lively(nn.Sequential(*stem, *stages))


def _lively(network):
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
            if layer.bias is not None:
                nn.init.normal_(layer.bias, std=0.1)
        elif isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight.data, layer.running_var):
                values.uniform_(0.7, 1.3)
            for values in (layer.bias.data, layer.running_mean):
                values.normal_(std=0.1)
    return network.eval()


def timm_folder(folder):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"architecture": "vgg16"}))
    save_file({f"features.{k}": v for k, v in vgg16(16).state_dict().items()}, folder / "model.safetensors")
    return folder


def aliked():
    torch.manual_seed(0)
    shapes, widths = {}, (3, 8, 16, 32, 64)
    for level in range(1, 5):
        block, outputs = f"block{level}", widths[level]
        for number, inputs in ((1, widths[level - 1]), (2, outputs)):
            name = f"{block}.conv{number}"
            if level > 2:
                shapes[f"{name}.offset_conv.weight"], name = (18, inputs, 3, 3), f"{name}.regular_conv"
            shapes[f"{name}.weight"] = outputs, inputs, 3, 3
        if level > 1:
            shapes[f"{block}.downsample.weight"] = outputs, widths[level - 1], 1, 1
        shapes[f"conv{level}.weight"] = 16, outputs, 1, 1
    for name, shape in {"0": (8, 64, 1, 1), "2": (4, 8, 3, 3), "4": (4, 4, 3, 3), "6": (1, 4, 3, 3)}.items():
        shapes[f"score_head.{name}.weight"] = shape
    for name, shape in {
        "offset_conv.0": (32, 64, 3, 3),
        "offset_conv.2": (32, 32, 1, 1),
        "sf_conv": (64, 64, 1, 1),
    }.items():
        shapes[f"desc_head.{name}.weight"] = shape
    shapes["desc_head.agg_weights"] = 16, 64, 64
    return {name: nn.init.kaiming_normal_(torch.empty(shape), a=1) for name, shape in shapes.items()}
