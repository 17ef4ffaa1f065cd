"""Pretrained networks, from a folder or from Hugging Face."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy

from sparkdl import _checks, nn, ops
from sparkdl._storage import Folder, Location
from sparkdl.graph import Array, Distribution
from sparkdl.model import Model, state_of
from sparkdl.zoo.resnet import resnet18, resnet50

WEIGHTS, CONFIG = "model.safetensors", "config.json"
LARGEST_WEIGHTS, LARGEST_CONFIG = 2**31, 2**24

_ARCHITECTURES = {"resnet18": resnet18, "resnet50": resnet50}
_HEAD = "fc"


@dataclass(frozen=True)
class _Config:
    """What we take from timm's config.json. Without one, the statistics are ImageNet's."""

    architecture: str
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)


class Preprocess(nn.Module):
    """From RGB or grey pixels in 0..255 to what the weights were trained on."""

    def __init__(self, config: _Config) -> None:
        self.rescale = nn.Rescale(1 / 255)
        self.standardize = nn.Standardize(config.mean, config.std)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        if x.ndim != 4 or x.shape[1] not in (1, 3):
            _checks.refuse("input_shape", "(3, height, width) or (1, height, width)", x.shape[1:])
        y: nn.Tensor = self.standardize(self.rescale(ops.cat([x] * 3, 1) if x.shape[1] == 1 else x))
        return y


def pretrained(
    source: Location,
    input_shape: Sequence[int] = (3, 224, 224),
    classes: int | None = None,
    *,
    freeze_body: bool = False,
    seed: int = 0,
    dtype: str = "float32",
) -> Model:
    """A ResNet-18 or -50 with its weights and its preprocessing. It takes pixels in 0..255.

    `source` is a folder that holds model.safetensors, or a name on Hugging Face such as
    "timm/resnet18.a1_in1k". `classes` replaces the head, `fc`, by a new one drawn from `seed`.
    With `freeze_body`, only the head trains.
    """
    folder = _folder(source)
    try:
        arrays = _arrays(folder.read(WEIGHTS, LARGEST_WEIGHTS))
        config = _config(folder, arrays)
        preprocess = Preprocess(config)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load pretrained weights from {source}: {error}") from None
    stored = np.shape(arrays.get(f"{_HEAD}.weight", 0))[:1] or (1000,)
    body = _ARCHITECTURES[config.architecture](stored[0] if classes is None else classes)
    layers = {"preprocess": preprocess, **dict(body.named_children())}
    if _checks.flag("freeze_body", freeze_body):
        for name in layers.keys() - {_HEAD}:
            layers[name].freeze()
    model = Model(nn.Sequential(layers), input_shape, seed, dtype)
    drawn = {} if classes is None else _head(state_of(model).arrays())
    try:
        model.load_state_dict(arrays | drawn)
    except ValueError as error:
        raise ValueError(f"{WEIGHTS} of {source} is no {config.architecture}: {error}") from None
    _keep_on_reset(model, set(arrays) - set(drawn))
    return model


def _arrays(data: bytes) -> dict[str, Array]:
    try:
        return safetensors.numpy.load(data)
    except Exception as error:  # safetensors' own error has no public base, and a dtype may fail
        raise ValueError(f"not a usable safetensors file: {error}") from None


def _head(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array for name, array in arrays.items() if name.startswith(f"{_HEAD}.")}


def _keep_on_reset(model: Model, names: set[str]) -> None:
    state = state_of(model)
    parameters = tuple(
        replace(each, init=Distribution("given")) if each.name in names else each
        for each in state.graph.parameters
    )
    graph = replace(state.graph, parameters=parameters)
    state.description = replace(state.description, graph=graph)


def _config(folder: Folder, arrays: Mapping[str, Array]) -> _Config:
    try:
        document = json.loads(folder.read(CONFIG, LARGEST_CONFIG))
    except FileNotFoundError:
        return _Config("resnet50" if any(".conv3." in name for name in arrays) else "resnet18")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{CONFIG}: {error}") from None
    document = _checks.instance(CONFIG, document, dict, "a JSON object")
    name = _checks.choice(f"{CONFIG}: architecture", document.get("architecture"), _ARCHITECTURES)
    settings = document.get("pretrained_cfg", document)  # older files keep these at the top
    settings = _checks.instance(f"{CONFIG}: pretrained_cfg", settings, dict, "a JSON object")
    return _Config(name, **{key: settings[key] for key in ("mean", "std") if key in settings})


def _folder(source: Location) -> Folder:
    """A local folder wins over a name on Hugging Face that is spelled the same."""
    named = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    return Folder(_downloaded(str(source)) if named and not os.path.isdir(source) else source)


def _downloaded(name: str) -> str:
    try:
        import huggingface_hub
    except ImportError:
        raise ValueError(
            f"there is no folder {name}, and fetching that name from Hugging Face needs a "
            "package that is not installed: pip install huggingface_hub"
        ) from None
    try:
        huggingface_hub.hf_hub_download(name, CONFIG)
        return os.path.dirname(huggingface_hub.hf_hub_download(name, WEIGHTS))
    except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
        raise ValueError(
            f"there is no folder {name}, and fetching it from Hugging Face failed: {error}"
        ) from error
