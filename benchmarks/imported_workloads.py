"""PyTorch modules at the sizes that people train on CPUs, each with its data and its loss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import transformers
from torch.nn import functional

from tests.pytorch import architectures

CROSS_ENTROPY = torch.nn.CrossEntropyLoss()


def classes_last(output, label):
    return functional.cross_entropy(output.flatten(0, -2), label.flatten())


@dataclass(frozen=True)
class Workload:
    """`draw(rows)` gives the inputs, as a tuple or a dict of keywords, and the label."""

    build: Callable
    draw: Callable
    rows: int  # of one worker's step
    steps: int = 6
    loss: Callable = CROSS_ENTROPY
    sparse: bool = False  # it trains by plain SGD, and the others by AdamW
    native: Callable | None = None  # builds it from `sparkdl.nn` and `ops`, in place of importing

    def optimizer(self, optim, *parameters, **options):
        if self.sparse:
            return optim.SGD(*parameters, lr=0.01)
        return optim.AdamW(*parameters, lr=1e-4, **options)


def _configured(kind, **settings):
    model = getattr(transformers, kind)
    return model(model.config_class(**settings))


def hugging_face(kind, **settings):
    return partial(_configured, kind, **settings)


def texts(rows, words=8192, each_token=False):
    tokens = architectures.tokens(rows, 64, words)
    return tokens, tokens["input_ids"].roll(-1, 1) if each_token else torch.randint(2, (rows,))


def arrays(shape, label_shape, classes, rows):
    size = rows, *label_shape
    return (torch.rand(rows, *shape),), torch.randint(classes, size) if classes else torch.rand(
        size
    )


def ids(rows, length, words):
    return architectures.tokens(rows, length, words)["input_ids"]


def images(side):
    return partial(arrays, (3, side, side), (), 2)


SMALL = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 6}
NEXT_TOKENS = partial(texts, each_token=True)

WORKLOADS = {
    "bert": Workload(
        hugging_face("BertForSequenceClassification", **SMALL, intermediate_size=1536), texts, 16
    ),
    "roberta": Workload(
        hugging_face(
            "RobertaForSequenceClassification",
            hidden_size=512,
            num_hidden_layers=4,
            num_attention_heads=8,
            intermediate_size=2048,
            vocab_size=50265,
        ),
        texts,
        16,
    ),
    "distilbert": Workload(hugging_face("DistilBertForSequenceClassification"), texts, 8, 5),
    "gpt2": Workload(
        hugging_face(
            "GPT2LMHeadModel", vocab_size=8192, n_embd=384, n_layer=6, n_head=6, use_cache=False
        ),
        NEXT_TOKENS,
        16,
        loss=classes_last,
    ),
    "llama": Workload(
        hugging_face(
            "LlamaForCausalLM",
            **SMALL,
            vocab_size=8192,
            intermediate_size=1024,
            num_key_value_heads=2,
            use_cache=False,
        ),
        NEXT_TOKENS,
        16,
        loss=classes_last,
    ),
    "vit": Workload(
        hugging_face("ViTForImageClassification", **SMALL, intermediate_size=1536, image_size=128),
        images(128),
        16,
    ),
    "resnet": Workload(
        hugging_face(
            "ResNetForImageClassification",
            layer_type="basic",
            depths=[2] * 4,
            hidden_sizes=[64, 128, 256, 512],
        ),
        images(112),
        16,
        8,
    ),
    "convnext": Workload(
        hugging_face(
            "ConvNextForImageClassification", depths=[2, 2, 6, 2], hidden_sizes=[64, 128, 256, 512]
        ),
        images(128),
        16,
        8,
    ),
    "mobilenet_v2": Workload(
        hugging_face("MobileNetV2ForImageClassification"), images(128), 16, 10
    ),
    "patchtst": Workload(
        hugging_face(
            "PatchTSTForPrediction",
            num_input_channels=7,
            context_length=336,
            patch_length=16,
            patch_stride=8,
            prediction_length=96,
            ff_dropout=0.1,
        ),
        partial(arrays, (336, 7), (96, 7), None),
        16,
        8,
        lambda outputs, label: functional.mse_loss(outputs[0], label),
    ),
    "transformer": Workload(
        partial(architectures.Translator, 8192, 384, 6, 3, 1024, 0.1),
        lambda rows: ((ids(rows, 32, 8192), ids(rows, 32, 8192)), ids(rows, 32, 8192)),
        32,
    ),
    "tagger": Workload(
        partial(architectures.Tagger, 20000, 256, 17, 0.1),
        lambda rows: ((ids(rows, 48, 20000),), torch.randint(17, (rows, 48))),
        32,
        10,
    ),
    "unet": Workload(
        partial(architectures.UNet, 32, 3, 8), partial(arrays, (3, 64, 64), (64, 64), 2), 8, 8
    ),
    "ft_transformer": Workload(
        partial(architectures.FTTransformer, 12, (50,) * 8, 192, 8, 3, 0.1),
        lambda rows: (
            (torch.randn(rows, 12), torch.randint(50, (rows, 8))),
            torch.randint(2, (rows,)),
        ),
        128,
        10,
    ),
    "two_towers": Workload(
        partial(architectures.TwoTowers, 200_000, 64),
        lambda rows: (
            (ids(rows, 20, 200_000), torch.randint(200_000, (rows,))),
            torch.randint(2, (rows,)).float(),
        ),
        512,
        100,
        torch.nn.BCEWithLogitsLoss(),
        sparse=True,
    ),
}
