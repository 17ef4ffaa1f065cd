"""Pretrained networks, from a folder or from Hugging Face."""

from collections.abc import Sequence

from sparkdl import _checks
from sparkdl._credentials import without_credentials
from sparkdl._storage import Location
from sparkdl.model import Model
from sparkdl.zoo import sentences, timm, transformers
from sparkdl.zoo.checkpoint import CONFIG, Checkpoint
from sparkdl.zoo.recipe import Recipe

_UNSTATED = (3, 224, 224)


def pretrained(
    source: Location,
    input_shape: Sequence[int] = _UNSTATED,
    classes: int | None = None,
    *,
    max_length: int | None = None,
    freeze_body: bool = False,
    seed: int = 0,
    dtype: str = "float32",
) -> Model:
    """A network with its weights and its preprocessing. BERT, DistilBERT, RoBERTa and XLM-RoBERTa
    take strings, of up to `max_length` tokens. ResNet-18, ResNet-50 and ViT take pixels in 0..255.

    `source` is a folder of safetensors, or a name on Hugging Face such as "timm/resnet18.a1_in1k".
    `classes` gives it a new head, drawn from `seed`. Otherwise it has the stored head, or gives a
    vector. With `freeze_body`, only the head trains.
    """
    classes = _checks.optional_integer("classes", classes)
    max_length = _checks.optional_integer("max_length", max_length)
    freeze_body = _checks.flag("freeze_body", freeze_body)
    checkpoint, shown = Checkpoint.at(source), without_credentials(str(source))
    try:
        recipe = _recipe(checkpoint, input_shape, classes, max_length)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load pretrained weights from {shown}: {error}") from None
    if max_length and "tokenizer" not in recipe.fields:
        _checks.refuse("max_length", f"None, since {recipe.title} takes pictures", max_length)
    return recipe.model(shown, freeze_body, seed, dtype)


def _recipe(
    checkpoint: Checkpoint, input_shape: Sequence[int], classes: int | None, max_length: int | None
) -> Recipe:
    checkpoint, stages = sentences.stages_of(checkpoint)
    config = checkpoint.document(CONFIG)
    if not config and checkpoint.text("adapter_config.json") is not None:
        raise ValueError(
            "it has only the adapters of peft. Load them there, and save the whole network with "
            "merge_and_unload().save_pretrained(folder), and its tokenizer beside it"
        )
    if not stages and config.keys().isdisjoint(("model_type", "architectures", "vocab_size")):
        return timm.read(checkpoint, config, input_shape, classes)
    shape = None if input_shape is _UNSTATED else _checks.sizes("input_shape", input_shape)
    return transformers.read(checkpoint, stages, shape, classes, max_length)
