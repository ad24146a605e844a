"""Networks with random weights: at full size by the reference outputs' recipe, and tiny ones for everything else."""

import csv
import zlib
from pathlib import Path

import numpy as np
import torch

from rail_recon.backbones.transformer.layers.block import Sizes
from rail_recon.backbones.transformer.layers.operations import Operations
from rail_recon.backbones.transformer.lingbot_map import LingBotMap
from rail_recon.backbones.transformer.longstream import LongStream
from rail_recon.backbones.transformer.weights import fill, select_tensors
from rail_recon.geometry.camera import Camera
from rail_recon.records import Frame

DATA = Path(__file__).parent / "data"
MODELS = {"lingbot-map": LingBotMap, "longstream": LongStream}
FULL, TINY = Sizes(), Sizes(heads=2, layers=4, taps=(0, 1, 2, 3))


def tensors(network, sizes=TINY):
    """Every tensor of `tensors.tsv` at full size. At another, those that the model has, with like statistics."""
    shapes = {name: value.shape for name, value in empty(network, sizes).state_dict().items()}
    result = {}
    with (DATA / network / "tensors.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            name, half_width = row["name"], float(row["half_width"])
            shape = listed = [int(size) for size in row["shape"].split("x")]
            if sizes != FULL:
                if name not in shapes:
                    continue
                shape = shapes[name]
                if name.endswith("weight") and len(shape) > 1:
                    half_width *= (listed[1] / shape[1]) ** 0.5
            values = np.random.default_rng(zlib.crc32(name.encode())).random(shape, dtype=np.float32)
            result[name] = torch.from_numpy(values).mul_(2).sub_(1).mul_(half_width).add_(float(row["mean"]))
    return result


def empty(network, sizes=TINY, operations=None):
    with torch.device("meta"):
        return MODELS[network](sizes, operations or Operations())


def model(network, sizes=TINY, operations=None, *, weights=None, device="cpu", matrix_type=torch.float32):
    shell = empty(network, sizes, operations)
    weights = select_tensors(weights or tensors(network, sizes), shell, "the stand-in")
    return fill(shell, weights, torch.device(device), matrix_type)


def in_plain_bfloat16(model):
    """The encoder and aggregator cast as a whole, norms and running sum included."""
    model.aggregator.bfloat16()
    model.aggregator.patch_embed.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
    model.aggregator.register_forward_pre_hook(lambda _, inputs: (inputs[0].bfloat16(), *inputs[1:]))
    return model


def frames(rgb_images):
    return [
        Frame(index, index * 50_000_000, image[..., ::-1], Camera.guess(*image.shape[1::-1]))
        for index, image in enumerate(rgb_images)
    ]


def random_frames(count, height=28, width=56):
    return frames(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), dtype=np.uint8))


def record_outputs(network, frame):
    """A list that gathers the network's raw outputs from now on."""
    network.encode(frame)
    outputs, collect = [], network.engine.collect

    def recording(launched):
        outputs.extend(collected := collect(launched))
        return collected

    network.engine.collect = recording
    return outputs


def relative_error(value, reference):
    value, reference = (np.asarray(array, np.float64) for array in (value, reference))
    return np.linalg.norm(value - reference) / np.linalg.norm(reference)
