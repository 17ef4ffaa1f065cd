"""Whole networks, small and without dropout, each with a function that draws a batch for it."""

from functools import partial

import torch
import transformers
from torch import nn


def normal(*shape):
    return lambda rows: (torch.randn(rows, *shape, dtype=torch.float64),)


def tokens(rows, length=7, words=50):
    """Rows of several lengths, padded at the end."""
    mask = torch.arange(length) < length - torch.arange(rows)[:, None] % 4
    return {
        "input_ids": torch.randint(3, words, (rows, length)) * mask,
        "attention_mask": mask.long(),
    }


def from_config(kind, **settings):
    """Every dropout rate is zero, so that training can be compared."""
    model = getattr(transformers, kind)
    config = model.config_class(**settings)
    for key, value in config.to_dict().items():
        if "drop" in key and isinstance(value, float):
            setattr(config, key, 0.0)
    return model(config)


def hugging_face(kind, draw, **settings):
    return partial(from_config, kind, **settings), draw


ENCODER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
TEXT = ENCODER | {"vocab_size": 50, "max_position_embeddings": 12}


class Translator(nn.Module):
    def __init__(self, words=50, width=16, heads=2, layers=2, inner=24, dropout=0.0):
        super().__init__()
        self.words = nn.Embedding(words, width, padding_idx=0)
        self.body = nn.Transformer(width, heads, layers, layers, inner, dropout)
        self.head = nn.Linear(width, words, bias=False)
        self.head.weight = self.words.weight

    def forward(self, source, target):
        future, padding = self.body.generate_square_subsequent_mask(target.shape[1]), source == 0
        x, y = (self.words(each).transpose(0, 1) for each in (source, target))
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
        return self.head(self.body(x, y, tgt_mask=future.to(x.dtype), **masks)).permute(1, 2, 0)


class Tagger(nn.Module):
    def __init__(self, words=50, width=8, tags=4, dropout=0.0):
        super().__init__()
        self.words = nn.Embedding(words, width, padding_idx=0)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True, dropout=dropout, bidirectional=True)
        self.head = nn.Linear(2 * width, tags)

    def forward(self, ids):
        return self.head(self.lstm(self.words(ids))[0]).transpose(1, 2)


class UNet(nn.Module):
    def __init__(self, width=4, depth=2, groups=2):
        super().__init__()

        def block(before, after):
            return nn.Sequential(
                *(nn.Conv2d(before, after, 3, padding=1), nn.GroupNorm(groups, after), nn.SiLU()),
                *(nn.Conv2d(after, after, 3, padding="same"), nn.GroupNorm(groups, after)),
                nn.ReLU(inplace=True),
            )

        widths = [width << level for level in range(depth + 1)]
        self.down = nn.ModuleList(map(block, [3, *widths], widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * n, n) for n in widths[-2::-1])
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(x := block(nn.functional.max_pool2d(x, 2) if skips else x))
        for grow, block, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([grow(x), skip], 1))
        return self.head(x)


class FTTransformer(nn.Module):
    def __init__(self, numbers=3, categories=(4, 6), width=16, heads=2, layers=2, dropout=0.0):
        super().__init__()
        self.scale, self.shift = (nn.Parameter(torch.randn(numbers, width)) for _ in range(2))
        self.summary = nn.Parameter(torch.randn(1, 1, width))
        self.table = nn.Embedding(sum(categories), width)
        self.register_buffer("offsets", torch.tensor([0, *categories[:-1]]).cumsum(0))
        layer = nn.TransformerEncoderLayer(
            width, heads, 2 * width, dropout, "gelu", batch_first=True, norm_first=True
        )
        self.body = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, 2))

    def forward(self, numbers, codes):
        parts = numbers[..., None] * self.scale + self.shift, self.table(codes + self.offsets)
        x = torch.cat([self.summary.expand(numbers.shape[0], -1, -1), *parts], 1)
        return self.head(self.body(x)[:, 0])


class TwoTowers(nn.Module):
    def __init__(self, items=50, width=8):
        super().__init__()
        self.history = nn.EmbeddingBag(items, width, padding_idx=0, sparse=True)
        self.item = nn.Embedding(items, width, sparse=True)
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
            for _ in range(2)
        )

    def forward(self, history, item):
        user, item = self.towers[0](self.history(history)), self.towers[1](self.item(item))
        return 5 * nn.functional.cosine_similarity(user, item)


def ids(rows, length=7):
    return tokens(rows, length)["input_ids"]


ARCHITECTURES = {
    "bert": hugging_face("BertForSequenceClassification", tokens, **TEXT),
    "roberta": hugging_face("RobertaForSequenceClassification", tokens, **TEXT, pad_token_id=0),
    "distilbert": hugging_face(
        "DistilBertForSequenceClassification",
        tokens,
        vocab_size=50,
        dim=16,
        n_layers=2,
        n_heads=2,
        hidden_dim=24,
    ),
    "gpt2": hugging_face("GPT2LMHeadModel", tokens, vocab_size=50, n_embd=16, n_layer=2, n_head=2),
    "llama": hugging_face("LlamaForCausalLM", tokens, **TEXT, num_key_value_heads=1),
    "vit": hugging_face(
        "ViTForImageClassification", normal(3, 8, 8), **ENCODER, image_size=8, patch_size=4
    ),
    "resnet": hugging_face(
        "ResNetForImageClassification",
        normal(3, 32, 32),
        embedding_size=8,
        hidden_sizes=[8, 16],
        depths=[1, 2],
    ),
    "convnext": hugging_face(
        "ConvNextForImageClassification",
        normal(3, 16, 16),
        num_stages=2,
        hidden_sizes=[8, 16],
        depths=[1, 1],
    ),
    "mobilenet_v2": hugging_face(
        "MobileNetV2ForImageClassification", normal(3, 64, 64), depth_multiplier=0.25
    ),
    "patchtst": hugging_face(
        "PatchTSTForPrediction",
        normal(16, 3),
        num_input_channels=3,
        context_length=16,
        patch_length=4,
        patch_stride=2,
        d_model=8,
        num_attention_heads=2,
        num_hidden_layers=2,
        ffn_dim=12,
        prediction_length=4,
    ),
    "transformer": (Translator, lambda rows: (ids(rows), ids(rows, 5))),
    "tagger": (Tagger, lambda rows: (ids(rows),)),
    "unet": (UNet, normal(3, 8, 12)),
    "ft_transformer": (FTTransformer, lambda rows: (*normal(3)(rows), torch.randint(4, (rows, 2)))),
    "two_towers": (TwoTowers, lambda rows: (ids(rows), torch.randint(50, (rows,)))),
}
