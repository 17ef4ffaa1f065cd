"""Networks in the checkpoints of transformers and sentence-transformers."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sparkdl import _checks, nn
from sparkdl.graph import Array, Shape
from sparkdl.model.encoding import PROBLEM_TYPES, Target
from sparkdl.model.state import Origin
from sparkdl.model.tokenizer import Tokenizer
from sparkdl.zoo import bert, sentences, tokenizer_files, vit
from sparkdl.zoo.architecture import Architecture
from sparkdl.zoo.checkpoint import CONFIG, Checkpoint, Document
from sparkdl.zoo.pixels import Preprocess
from sparkdl.zoo.recipe import Recipe
from sparkdl.zoo.sentences import Stage

_PROCESSOR = "preprocessor_config.json"
_SENTENCES, _PROMPTS = "sentence_bert_config.json", "config_sentence_transformers.json"
_CLASSES = {
    "bert": "Bert",
    "distilbert": "DistilBert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "vit": "ViT",
}
_CLASSIFIERS = {  # and the Linear layers of the head
    "bert": (bert.BertClassifier, ["bert.pooler.dense", "classifier"]),
    "distilbert": (bert.DistilBertClassifier, ["pre_classifier", "classifier"]),
    "roberta": (bert.RobertaClassifier, ["classifier.dense", "classifier.out_proj"]),
}
_BODY = re.compile(r"(embeddings|encoder|transformer|layernorm|pooler)\.")
_NO_WEIGHTS = ("embeddings.position_ids", "embeddings.token_type_ids", "embeddings.mask_token")
_HEADLESS = ("Model", "ForMaskedLM", "ForPreTraining", "ForMaskedImageModeling")


@dataclass(frozen=True)
class _Network:
    """`head` is its layers' paths, and `homes` those of layers that export to a folder of their
    own. `files` are more JSON to export, and `outputs` counts a classifier's."""

    module: nn.Module
    arrays: Mapping[str, Array]
    head: Sequence[str] = ()
    drawn: Sequence[str] = ()
    outputs: int | None = None
    spare: Mapping[str, Array] = field(default_factory=dict)
    homes: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, object] = field(default_factory=dict)


def read(
    checkpoint: Checkpoint,
    stages: Sequence[Stage],
    input_shape: Shape | None,
    classes: int | None,
    max_length: int | None,
) -> Recipe:
    if not (config := checkpoint.document(CONFIG)):
        raise ValueError(f"it has no file {CONFIG}")
    of, preprocess = Architecture.of(config), None
    fields: dict[str, object] = {}
    if of.family == "vit":
        files: dict[str, object] = {_PROCESSOR: (processor := checkpoint.document(_PROCESSOR))}
        preprocess, size = _preprocess(processor), vit.sides(of, "image_size", 224)
        if input_shape and input_shape[1:] != size:
            _checks.refuse("input_shape", f"the stored {(3, *size)}, or one channel", input_shape)
        input_shape = input_shape or (3, *size)
        files[_PROCESSOR] = processor or {
            "image_processor_type": "ViTImageProcessor",
            "size": dict(zip(("height", "width"), size, strict=True)),
        }
    else:
        tokenizer, files = _tokenizer(checkpoint, of, bool(stages), max_length)
        if input_shape not in (None, (tokenizer.max_length,)):
            _checks.refuse("input_shape", "none for a model of text: give max_length", input_shape)
        input_shape, fields["tokenizer"] = (tokenizer.max_length,), tokenizer
    classifier = not stages and (classes is not None or _has_classifier(config))
    body, rest = _split(checkpoint.arrays(), of.prefix)
    if classifier:
        found = _classifier(of, body, rest, classes, preprocess)
    elif preprocess:
        body, spare = _without_pooler(body)
        layers = {"preprocess": preprocess, **vit.encoder(of)}
        found = _Network(nn.Sequential(layers), body, spare=spare)
    else:
        found = _sentence_encoder(of, body, stages, classes)
    task = "ForImageClassification" if preprocess else "ForSequenceClassification"
    config = config | {"architectures": [_CLASSES[of.family] + (task if classifier else "Model")]}
    if found.outputs:
        config = _labelled(config, found.outputs, new=classes is not None)
        fields["class_names"] = _class_names(config)
        named = fields["class_names"] and config.get("problem_type") != PROBLEM_TYPES["binary"]
        fields["target"] = None if named else _target(config)
    texts = [(x, json.dumps(y)) for x, y in {**files, **found.files, CONFIG: config}.items()]
    fields["origin"] = Origin(tuple(texts), tuple(found.head), tuple(found.homes.items()))
    parts = found.module, input_shape, found.arrays, found.head, found.drawn, found.spare
    return Recipe(of.family, *parts, fields)


def _preprocess(processor: Document) -> Preprocess:
    mean, std = (processor.get(key, 0.5) for key in ("image_mean", "image_std"))
    scale = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    mean, std = (mean, std) if processor.get("do_normalize", True) else ([0], [1])
    return Preprocess(mean, std, scale)


def _tokenizer(
    checkpoint: Checkpoint, of: Architecture, sentence: bool, max_length: int | None
) -> tuple[Tokenizer, dict[str, object]]:
    own = checkpoint.document(_SENTENCES) if sentence else {}
    lower_case = bool(own.get("do_lower_case"))
    text, settings = tokenizer_files.read(checkpoint, of.words, lower_case)
    if max_length is None:
        stated = own.get("max_seq_length") or settings.get("model_max_length") or len(of.positions)
        max_length = min(int(_checks.number("the stored max_length", stated)), len(of.positions))
    max_length = _checks.integer("max_length", max_length, 3, len(of.positions))
    tokenizer = Tokenizer(text, max_length, settings.get("truncation_side") == "left")
    files: dict[str, object] = {
        tokenizer_files.SETTINGS: settings | {"model_max_length": max_length}
    }
    if sentence:
        files[_SENTENCES] = {"max_seq_length": max_length, "do_lower_case": lower_case}
        if prompts := checkpoint.top.document(_PROMPTS):
            files[_PROMPTS] = prompts | {"default_prompt_name": None}
        if name := prompts.get("default_prompt_name"):
            warnings.warn(
                f"sentence-transformers puts the prompt {name!r} of {_PROMPTS} before each text, "
                "and this model does not: add it to your texts",
                stacklevel=5,
            )
    return tokenizer, files


def _has_classifier(config: Document) -> bool:
    """Refuses a head that we cannot run, which would otherwise be dropped in silence."""
    listed = config.get("architectures")
    name = str(listed[0]) if isinstance(listed, list) and listed else "Model"
    if name.endswith(("ForSequenceClassification", "ForImageClassification")):
        return True
    if not name.endswith(_HEADLESS):
        raise ValueError(
            f"its head, that of {name}, does not classify whole rows. Give classes= for a new "
            "head on its encoder, or bring it in with sparkdl.from_torch"
        )
    return False


def _split(arrays: Mapping[str, Array], prefix: str) -> tuple[dict[str, Array], dict[str, Array]]:
    """The encoder's arrays without their prefix, and the others. TensorFlow's names become ours."""
    body, rest = dict[str, Array](), dict[str, Array]()
    for name, array in arrays.items():
        name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
        if not _BODY.match(short := name.removeprefix(f"{prefix}.")):
            rest[name] = array
        elif short not in _NO_WEIGHTS:
            body[short] = array
    return body, rest


def _without_pooler(body: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
    pooler = {name: array for name, array in body.items() if name.startswith("pooler.")}
    return {name: array for name, array in body.items() if name not in pooler}, pooler


def _classifier(
    of: Architecture,
    body: Mapping[str, Array],
    rest: Mapping[str, Array],
    classes: int | None,
    preprocess: Preprocess | None,
) -> _Network:
    kind, layers = (None, ["classifier"]) if preprocess else _CLASSIFIERS[of.prefix]
    body = body if of.family == "bert" else _without_pooler(body)[0]
    arrays = {f"{of.prefix}.{name}": array for name, array in body.items()}
    arrays |= {name: x for name, x in rest.items() if name.rpartition(".")[0] in layers}
    stored = [path for path in layers if f"{path}.weight" in arrays]
    if classes is None and layers[-1] not in stored:
        raise ValueError(f"it has no array {layers[-1]}.weight: give classes= for a new head")
    outputs = classes or (*arrays[f"{layers[-1]}.weight"].shape, 1)[0]
    drawn = [path for path in layers if path not in stored or path == layers[-1]] if classes else []
    if kind:
        module: nn.Module = kind(of, outputs)
    else:
        assert preprocess
        encoder, head = nn.Sequential(vit.encoder(of)), of.linear(outputs)
        module = nn.Sequential({"preprocess": preprocess, "vit": encoder, "classifier": head})
    return _Network(module, arrays, layers, drawn, outputs)


def _sentence_encoder(
    of: Architecture, body: Mapping[str, Array], stages: Sequence[Stage], classes: int | None
) -> _Network:
    """With no stages it pools by the mean, as sentence-transformers does with such a folder."""
    kept = list(stages)
    labels = of.config.get("id2label")
    # An exported classifier ends in a plain Dense, and its config.json names each of the outputs.
    last = kept[-1] if kept and kept[-1].plain and isinstance(labels, dict) else None
    head = kept.pop() if last and last.config.get("out_features") == len(labels or ()) else None
    pooling = kept[0].pooling() if kept else sentences.Pooling(["mean"])
    if classes:
        while kept[-1].kind == "Normalize":
            kept.pop()
        widths = [of.width * len(pooling.modes), *(x.config.get("out_features") for x in kept[1:])]
        sizes = {"in_features": widths[-1], "out_features": classes, "bias": True}
        head = Stage("Dense", sizes | {"activation_function": sentences.IDENTITY})
    arrays, spare = _without_pooler(body)
    after, homes = dict[str, nn.Module](), dict[str, str]()
    for i, stage in enumerate([*kept[1:], *filter(None, [head])], 2):
        folder = f"{i}_{stage.kind}"
        name, path = ("classifier",) * 2 if stage is head else (folder, f"{folder}.linear")
        after[name] = stage.linear() if stage is head else stage.layer()
        arrays |= {f"{path}.{x.removeprefix('linear.')}": y for x, y in stage.arrays.items()}
        homes |= {path: folder} if stage.kind == "Dense" else {}
    return _Network(
        sentences.SentenceEncoder(bert.Encoder(of), pooling, after),
        arrays,
        head=["classifier"] if head else [],
        drawn=["classifier"] if classes else [],
        outputs=head.config["out_features"] if head else None,
        spare=spare,
        homes=homes,
        files=sentences.files_of([*kept, *filter(None, [head])]) if stages else {},
    )


def _labelled(config: Document, outputs: int, new: bool) -> Document:
    stale = ("num_labels", "_num_labels", *("id2label", "problem_type", "finetuning_task") * new)
    config = {key: value for key, value in config.items() if key not in stale}
    stored = _checks.instance(
        f"{CONFIG}: id2label", config.get("id2label") or {}, dict, "an object"
    )
    labels = {str(i): str(stored.get(str(i), f"LABEL_{i}")) for i in range(outputs)}
    return config | {"id2label": labels, "label2id": {x: int(i) for i, x in labels.items()}}


def _target(config: Document) -> Target | None:
    tasks: list[Any] = [x for x, y in PROBLEM_TYPES.items() if y == config.get("problem_type")]
    if not tasks:
        return None
    return Target(("label",), tasks[0], "double" if tasks[0] == "regression" else "int64")


def _class_names(config: Document) -> tuple[str, ...] | None:
    """A name that several classes have, as ImageNet's "crane" does, gets each one's number."""
    names = list(config["id2label"].values())
    unnamed = names == [f"LABEL_{i}" for i in range(len(names))]
    if unnamed or len(names) == 1 or config.get("problem_type") == PROBLEM_TYPES["regression"]:
        return None
    counts = Counter(names)
    return tuple(x if counts[x] == 1 else f"{x} ({i})" for i, x in enumerate(names))
