"""Scores whether a sentence describes a cell, on a scale that compares across videos."""

import torch
from torch import Tensor, nn

from tvdeploy.graph.definition import GraphDefinition

from ..network import Network

MAX_AXIS_COUNT = 256


def normalize_l2(values: Tensor) -> Tensor:
    return values / ((values * values).sum(-1, keepdim=True) + 1e-12).sqrt()


def embed_sentences(embeddings: Tensor, mask: Tensor, mean_embedding: Tensor) -> Tensor:
    """Return the normalized sum of each sentence's centered token embeddings."""
    sums = (mask[:, None] @ embeddings)[:, 0] - mask.sum(1, keepdim=True) * mean_embedding
    return sums / ((sums * sums).sum(1, keepdim=True) + 0.01).sqrt()


class RidgeMatcher(nn.Module):
    """The inner product of a sentence's predicted appearance with a cell's, as a logit."""

    cell_mean: Tensor
    axes: Tensor
    axis_gains: Tensor  # Relative to the gain of the directions that `axes` omits.
    typical_squared_norm: Tensor
    mean_embedding: Tensor
    projection: Tensor
    calibration: Tensor  # The logit's slope and offset.

    def __init__(self, width: int, embedding_width: int) -> None:
        super().__init__()
        axis_count = min(width, MAX_AXIS_COUNT)
        shapes = {
            "cell_mean": (width,),
            "axes": (width, axis_count),
            "axis_gains": (axis_count,),
            "typical_squared_norm": (),
            "mean_embedding": (embedding_width,),
            "projection": (embedding_width, axis_count),
            "calibration": (2,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def encode_cells(self, cells: Tensor) -> Tensor:
        """Whiten, and limit the norm. A cell unlike any in training resembles no sentence."""
        centered = normalize_l2(cells) - self.cell_mean
        components = centered @ self.axes
        whitened = components * self.axis_gains
        omitted = centered.square().sum(-1, keepdim=True) - components.square().sum(
            -1, keepdim=True
        )
        return (
            whitened
            / (
                whitened.square().sum(-1, keepdim=True) + omitted.relu() + self.typical_squared_norm
            ).sqrt()
        )

    @staticmethod
    def limit_norms(templates: Tensor) -> Tensor:
        """Equalize long templates. The short one of an unfamiliar sentence stays short."""
        return templates / (templates.square().sum(-1, keepdim=True) + 1).sqrt()

    def forward(self, cells: Tensor, embeddings: Tensor, mask: Tensor) -> tuple[Tensor]:
        """Return logits of shape (query_count, cell_count)."""
        sentences = embed_sentences(embeddings, mask, self.mean_embedding)
        similarity = self.limit_norms(sentences @ self.projection) @ self.encode_cells(cells).T
        return (similarity * self.calibration[0] + self.calibration[1],)


class GroundingNetwork(Network):
    """A recipe's tree, and the matcher that every model has but those of format 1."""

    def __init__(self, width: int, embedding_width: int, has_matcher: bool) -> None:
        super().__init__()
        self.width, self.embedding_width = width, embedding_width
        self.ridge_matcher = RidgeMatcher(width, embedding_width) if has_matcher else None

    def define_tree_graphs(self) -> dict[str, GraphDefinition]:
        raise NotImplementedError

    def define_graphs(self) -> dict[str, GraphDefinition]:
        graphs = self.define_tree_graphs()
        if self.ridge_matcher:
            inputs = {
                "cells": ("rows", self.width),
                "words": ("queries", "words", self.embedding_width),
                "mask": ("queries", "words"),
            }
            graphs["matcher"] = GraphDefinition(self.ridge_matcher.forward, inputs, ("evidence",))
        return graphs
