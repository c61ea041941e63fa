"""Small rendered videos, and a tiny backbone that needs no download."""

import json
from fractions import Fraction

import av
import numpy as np
import torch
import transformers

SHAPE_LABELS = ("left", "right", "grow")
RATE = 10  # Frames per second.


def write_video(path, images, times=None, rotation=0, codec="libx264", **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, RATE, options={"crf": "12", "preset": "ultrafast"})
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        for index, image in enumerate(images):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
                if rotation:
                    stream.set_display_rotation(rotation)
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = round(1000 * (index / RATE if times is None else times[index]))
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_shapes_video(path, rng, side=96):
    """Write a video in which a square moves left or right or a disc grows. Return the actions."""
    actions, next_start = [], rng.uniform(1, 3)
    for label in rng.permutation(SHAPE_LABELS * 2):
        actions.append((next_start, next_start + rng.uniform(2.5, 4), str(label)))
        next_start = actions[-1][1] + rng.uniform(2, 4)
    y, x = np.mgrid[:side, :side] / side

    def render_image(time):
        image = np.full((side, side, 3), 60, np.uint8) + rng.integers(6, dtype=np.uint8)
        for start, end, label in actions:
            progress = (time - start) / (end - start)
            if 0 <= progress < 1 and label == "grow":
                image[np.hypot(x - 0.5, y - 0.5) < 0.12 + 0.2 * progress] = (40, 200, 90)
            elif 0 <= progress < 1:
                center = 0.15 + 0.7 * (progress if label == "right" else 1 - progress)
                image[np.maximum(abs(x - center), abs(y - 0.5)) < 0.15] = (230, 60, 40)
        return image

    write_video(path, map(render_image, np.arange(0, next_start, 1 / RATE)))
    return actions


def write_tiny_backbone(directory, seed=0):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "patch_size": 8}
    config = transformers.Dinov2Config(image_size=32, initializer_range=0.1, **sizes)
    network = transformers.Dinov2Model(config)
    network.embeddings.position_embeddings.data *= 10  # Makes the features position-dependent.
    network.save_pretrained(directory)
    preprocessor_config = {
        "size": {"shortest_edge": 36},
        "crop_size": {"height": 32, "width": 32},
        "resample": 3,
        "image_mean": [0.4, 0.5, 0.6],
        "image_std": [0.2, 0.25, 0.3],
    }
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessor_config))
    return directory
