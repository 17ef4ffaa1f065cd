"""What sentence-transformers puts after an encoder: a pooling, Dense layers and normalisation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sparkdl import _checks, nn, ops
from sparkdl.graph import Array
from sparkdl.language.packing import Packed
from sparkdl.nn import Tensor, functional
from sparkdl.zoo.bert import Encoder
from sparkdl.zoo.checkpoint import CONFIG, Checkpoint, Document

MODULES = "modules.json"
IDENTITY = "torch.nn.modules.linear.Identity"

_PACKAGE = "sentence_transformers"
_OLDER_MODES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid, nn.SiLU)
}


class Pooling(nn.Module):
    """From (tokens, width) to (batch, width) in each of `modes`, side by side."""

    def __init__(self, modes: Sequence[object]) -> None:
        known = ("cls", "max", "mean", "mean_sqrt_len_tokens")
        self.modes = [_checks.choice("the pooling's mode", mode, known) for mode in modes]

    def forward(self, x: Tensor, batch: Packed, ids: Tensor) -> Tensor:
        ways = {"cls": batch.first, "max": batch.max, "mean": batch.mean}
        parts = [
            ways[mode](x) if mode in ways else batch.mean(x) * (ids != 0).sum(1)[:, None].sqrt()
            for mode in self.modes
        ]
        return ops.cat(parts, 1) if parts[1:] else parts[0]


class Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x)


class SentenceEncoder(nn.Module):
    """The encoder's layers keep their names, with no prefix, as in the checkpoint."""

    def __init__(self, body: Encoder, pooling: Pooling, after: Mapping[str, nn.Module]) -> None:
        self.body, self.pooling, self.after = body, pooling, after

    def named_children(self) -> Iterator[tuple[str, nn.Module]]:
        yield from (*self.body.named_children(), ("pooling", self.pooling), *self.after.items())

    def forward(self, ids: Tensor) -> Tensor:
        batch = self.body.pack(ids)
        x: Tensor = self.pooling(self.body(batch), batch, ids)
        for layer in self.after.values():
            x = layer(x)
        return x


@dataclass(frozen=True)
class Stage:
    """One of the modules that follow the encoder, with the files of its folder."""

    kind: str
    config: Document
    arrays: dict[str, Array] = field(default_factory=dict)

    @property
    def plain(self) -> bool:
        """Whether it is a Linear with nothing after it."""
        return self.kind == "Dense" and self.config.get("activation_function") == IDENTITY

    def pooling(self) -> Pooling:
        older = [x for key, x in _OLDER_MODES.items() if self.config.get(f"pooling_mode_{key}")]
        modes = self.config.get("pooling_mode") or older or "mean"
        return Pooling(modes if isinstance(modes, list) else [modes])

    def linear(self) -> nn.Linear:
        sizes = (self.config.get(key) for key in ("in_features", "out_features"))
        return nn.Linear(*sizes, self.config.get("bias", True))  # type: ignore[call-arg, arg-type]

    def layer(self) -> nn.Module:
        if self.kind == "Normalize":
            return Normalize()
        name = str(self.config.get("activation_function", "torch.nn.Tanh"))
        name = name.rpartition(".")[2] if name.startswith("torch.nn.") else name
        activation = _ACTIVATIONS[_checks.choice("Dense: activation_function", name, _ACTIVATIONS)]
        return nn.Sequential({"linear": self.linear(), "activation": activation()})


def stages_of(checkpoint: Checkpoint) -> tuple[Checkpoint, list[Stage]]:
    """The encoder's folder, and what follows it. That is nothing in a folder of transformers."""
    if (listed := checkpoint.json(MODULES)) is None:
        return checkpoint, []
    if not (isinstance(listed, list) and listed and all(isinstance(x, dict) for x in listed)):
        _checks.refuse(MODULES, "a list of modules", listed)
    places, stages = [checkpoint.inside(each.get("path")) for each in listed], []
    for i, (each, place) in enumerate(zip(listed, places, strict=True)):
        home, _, kind = str(each.get("type")).rpartition(".")
        allowed = (["Transformer"], ["Pooling"], ["Dense", "Normalize"])[min(i, 2)]
        if home.partition(".")[0] != _PACKAGE or kind not in allowed:
            raise ValueError(
                f"{MODULES}: expected module {i} to be {' or '.join(allowed)} of {_PACKAGE}, got "
                f"{each.get('type')!r}, and no code from a folder is run. Load it in PyTorch, and "
                "bring it in with sparkdl.from_torch"
            )
        if i:
            stages.append(_stage(kind, place))
    return places[0], stages


def _stage(kind: str, place: Checkpoint) -> Stage:
    config = place.document(CONFIG)
    if not config and kind != "Normalize":
        raise ValueError(f"it has no file {place.path}/{CONFIG}")
    ends = {str(config.get(f"module_{end}_name")) for end in ("input", "output")}
    if config.get("use_residual") or ends - {"None", "sentence_embedding"}:
        raise ValueError(
            f"{place.path}: expected a {kind} of the sentence's vector, and no residual"
        )
    return Stage(kind, config, place.arrays() if kind == "Dense" else {})


def files_of(stages: Sequence[Stage]) -> dict[str, object]:
    """Their JSON, under the names that every release of sentence-transformers knows."""
    kinds = ["Transformer", *(stage.kind for stage in stages)]
    paths = [f"{i}_{kind}" if i else "" for i, kind in enumerate(kinds)]
    listed = [
        {"idx": i, "name": str(i), "path": paths[i], "type": f"{_PACKAGE}.models.{kind}"}
        for i, kind in enumerate(kinds)
    ]
    configs = {f"{path}/{CONFIG}": x.config for path, x in zip(paths[1:], stages, strict=True)}
    return {MODULES: listed, **configs}
