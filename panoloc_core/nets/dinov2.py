"""DINOv2 over a list of patches, so that one graph serves every lens and skips what a lens cannot see."""

import json
import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from panoloc_core.geometry import grid
from panoloc_core.nets.cnn import Weights
from panoloc_core.nets.imagenet import MEAN, STD

# The last layers describe what a patch is more than which one it is. Without two of them, the model with
# registers matches more places (London: 0.86 against 0.82 at rank 1), in five sixths of the time.
_LAYERS_DROPPED_WITH_REGISTERS = 2


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer


def _norm(weights: Weights, name: str, eps: float) -> nn.LayerNorm:
    layer = nn.LayerNorm(len(weights[f"{name}.weight"]), eps=eps)
    layer.load_state_dict({key: weights[f"{name}.{key}"] for key in ("weight", "bias")})
    return layer


@torch.no_grad()
def _balance(norm: nn.LayerNorm, layer: nn.Linear) -> None:
    """Move the scale of loud channels from the activations into the weights, which suits int8."""
    loudness = (3 * norm.weight.abs() + norm.bias.abs()).clamp(min=1e-3)
    scale = loudness**0.7 / layer.weight.abs().amax(dim=0).clamp(min=1e-4) ** 0.3
    norm.weight.div_(scale)
    norm.bias.div_(scale)
    layer.weight.mul_(scale)


def _position_table(square: Tensor, antialias: bool) -> Tensor:
    """The published square of position embeddings, resized to a view of every width."""
    side = math.isqrt(len(square))
    image = square.T.reshape(1, -1, side, side)
    widths = range(1, grid.MAX_VIEW_COLUMNS + 1)
    sizes = ((grid.ROWS, columns) for columns in widths)
    views = (functional.interpolate(image, size, mode="bicubic", antialias=antialias) for size in sizes)
    return torch.cat([view[0].flatten(1).T for view in views])


class Block(nn.Module):
    """One transformer layer, with query, key and value fused, and LayerScale folded into the weights."""

    def __init__(self, weights: Weights, prefix: str, heads: int, eps: float) -> None:
        super().__init__()

        def dense(*names: str, layer_scale: str | None = None) -> nn.Linear:
            weight = torch.cat([weights[f"{prefix}.{name}.weight"] for name in names])
            bias = torch.cat([weights[f"{prefix}.{name}.bias"] for name in names])
            scale = weights[f"{prefix}.{layer_scale}.lambda1"] if layer_scale else torch.ones_like(bias)
            return _linear(weight * scale[:, None], bias * scale)

        self.heads = heads
        self.norm1 = _norm(weights, f"{prefix}.norm1", eps)
        self.qkv = dense(*(f"attention.attention.{name}" for name in ("query", "key", "value")))
        self.project = dense("attention.output.dense", layer_scale="layer_scale1")
        self.norm2 = _norm(weights, f"{prefix}.norm2", eps)
        self.expand = dense("mlp.fc1")
        self.contract = dense("mlp.fc2", layer_scale="layer_scale2")
        _balance(self.norm1, self.qkv)
        _balance(self.norm2, self.expand)

    def forward(self, tokens: Tensor) -> Tensor:
        width = self.project.in_features
        head_width = width // self.heads
        per_head = self.qkv(self.norm1(tokens)).reshape(-1, 3 * self.heads, head_width).transpose(0, 1)
        query, key, value = per_head.split(self.heads)
        attention = (query @ key.transpose(1, 2) * head_width**-0.5).softmax(-1)
        tokens = tokens + self.project((attention @ value).transpose(0, 1).reshape(1, -1, width))
        return torch.add(tokens, self.contract(functional.gelu(self.expand(self.norm2(tokens)))))


class Dinov2(nn.Module):
    """Reads a folder in the layout of `facebook/dinov2-small` on the model hub, with or without registers."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_bytes())
        weights = {name: value.float() for name, value in load_file(folder / "model.safetensors").items()}
        if (
            config["model_type"] not in ("dinov2", "dinov2_with_registers")
            or config["patch_size"] != grid.PATCH_PX
        ):
            raise ValueError(f"it is a {config['model_type']} model")

        # The first layer takes bytes: the input's normalization is folded into it.
        kernel = weights["embeddings.patch_embeddings.projection.weight"].permute(0, 2, 3, 1)
        kernel = kernel / torch.tensor(STD)
        offset = (kernel * torch.tensor(MEAN)).sum((1, 2, 3))
        bias = weights["embeddings.patch_embeddings.projection.bias"]
        self.embed = _linear(kernel.flatten(1), bias - offset)

        positions = weights["embeddings.position_embeddings"]
        leading = [weights["embeddings.cls_token"] + positions[:, :1]]
        self.has_registers = has_registers = config["model_type"] == "dinov2_with_registers"
        if has_registers:
            leading.append(weights["embeddings.register_tokens"])
        self.summary = nn.Parameter(torch.cat(leading, dim=1))  # the tokens that stand for no patch
        # Each model's positions are resized as they were in its training.
        table = _position_table(positions[0, 1:], antialias=has_registers)
        self.positions = nn.Embedding.from_pretrained(table)  # type: ignore[no-untyped-call]
        heads, eps = config["num_attention_heads"], config["layer_norm_eps"]
        layers = range(config["num_hidden_layers"] - has_registers * _LAYERS_DROPPED_WITH_REGISTERS)
        self.blocks = nn.Sequential(*(Block(weights, f"encoder.layer.{i}", heads, eps) for i in layers))
        self.norm = _norm(weights, "layernorm", eps)

    def forward(self, patches: Tensor, slots: Tensor) -> Tensor:
        """(n, 14 * 14 * 3) RGB bytes and (n,) position slots to (n, width) tokens of length one."""
        tokens = self.embed(patches.float()) + self.positions(slots)
        tokens = self.blocks(torch.cat([self.summary, tokens[None]], dim=1))
        return functional.normalize(self.norm(tokens)[0, self.summary.shape[1] :], dim=-1)
