"""DINOv2, reparameterized so that it quantizes well.

A few channels of its tokens are outliers, which would set the scale of per-tensor int8
quantization. A random rotation of the residual stream distributes them over all channels, and folds
into the weights. A normalized token is then close to a standard normal in every channel.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, layer_norm


def create_rotation(width: int) -> Tensor:
    """Return a random orthogonal matrix that fixes the all-ones vector.

    Such a matrix commutes with layer normalization.
    """
    columns = torch.randn(2, width, width, generator=torch.Generator().manual_seed(0)).double()
    columns[:, :, 0] = 1
    first_basis, second_basis = torch.linalg.qr(columns).Q
    return (first_basis @ second_basis.T).float()


def _create_linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
    return layer


class RotatedBlock(nn.Module):
    """One transformer layer, with its norms' and layer scales' parameters folded in."""

    def __init__(self, layer: Any, rotation: Tensor) -> None:
        def fold_input(norm: Any, linear: Any, gain: float = 1) -> nn.Linear:
            weight = gain * (linear.weight * norm.weight) @ rotation
            return _create_linear(weight, gain * linear(norm.bias))

        def fold_output(linear: Any, scale: Tensor) -> nn.Linear:
            weight = rotation.T @ (scale[:, None] * linear.weight)
            return _create_linear(weight, (scale * linear.bias) @ rotation)

        super().__init__()
        attention, self.activation = layer.attention, layer.mlp.activation_fn
        self.head_width, self.eps = attention.head_dim, layer.norm1.eps
        self.query = fold_input(layer.norm1, attention.q_proj, attention.scaling)
        self.key = fold_input(layer.norm1, attention.k_proj)
        self.value = fold_input(layer.norm1, attention.v_proj)
        self.projection = fold_output(attention.o_proj, layer.layer_scale1.lambda1)
        self.mlp_input = fold_input(layer.norm2, layer.mlp.fc1)
        self.mlp_output = fold_output(layer.mlp.fc2, layer.layer_scale2.lambda1)

    def forward(self, tokens: Tensor) -> Tensor:
        width = self.key.in_features
        normalized = layer_norm(tokens, (width,), eps=self.eps)
        query, key, value = (  # (frame_count, head_count, token_count, head_width)
            linear(normalized)
            .unflatten(2, (width // self.head_width, self.head_width))
            .transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        attended = (query @ key.transpose(2, 3)).softmax(3) @ value
        tokens = tokens + self.projection(attended.transpose(1, 2).flatten(2))
        hidden = self.mlp_input(layer_norm(tokens, (width,), eps=self.eps))
        return tokens + self.mlp_output(self.activation(hidden))


class RotatedDinov2(nn.Module):
    """Maps pixels of any size to the class token and the patch tokens."""

    @torch.no_grad()
    def __init__(self, network: Any) -> None:
        super().__init__()
        embeddings, width = network.embeddings, network.config.hidden_size
        rotation = create_rotation(width)
        patches, positions = embeddings.patch_embeddings.projection, embeddings.position_embeddings
        grid_size = math.isqrt(positions.shape[1] - 1)
        self.patch_size, self.norm = patches.stride, network.layernorm
        self.patch_weight = nn.Parameter(torch.einsum("ochw,or->rchw", patches.weight, rotation))
        self.patch_bias = nn.Parameter(patches.bias @ rotation)
        self.class_token = nn.Parameter((embeddings.cls_token + positions[:, :1]) @ rotation)
        self.position_grid = nn.Parameter((positions[0, 1:] @ rotation).T.reshape(-1, grid_size))
        self.identity = nn.Parameter(torch.eye(grid_size)[None, None])
        self.inverse_rotation = nn.Parameter(rotation.T.contiguous())
        self.blocks = nn.Sequential(
            *(RotatedBlock(layer, rotation) for layer in network.encoder.layer)
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        patches = conv2d(pixels, self.patch_weight, self.patch_bias, self.patch_size)
        patches = patches + self._interpolate_positions(*patches.shape[2:])
        class_tokens = self.class_token.expand(pixels.shape[0], -1, -1)
        tokens = torch.cat([class_tokens, patches.flatten(2).transpose(1, 2)], dim=1)
        tokens = self.norm(self.blocks(tokens) @ self.inverse_rotation)
        return tokens[:, 0], tokens[:, 1:]

    def _interpolate_positions(self, row_count: int, column_count: int) -> Tensor:
        """Resize the position embeddings bicubically, to (width, row_count, column_count).

        Resizing an identity matrix gives each axis's weights. Two matrix products with them are
        several times faster than ONNX Runtime's Resize of every channel.
        """
        grid_size = self.position_grid.shape[1]
        row_weights = interpolate(self.identity, (row_count, grid_size), mode="bicubic")[0, 0]
        column_weights = interpolate(self.identity, (grid_size, column_count), mode="bicubic")[0, 0]
        columns = (self.position_grid @ column_weights).reshape(-1, grid_size, column_count)
        return row_weights @ columns
