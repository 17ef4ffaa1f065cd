"""A tiny text model, and made-up sentences that it can learn."""

from dataclasses import replace

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

import sparkdl
from sparkdl import nn
from sparkdl.language.packing import pack
from sparkdl.model import state_of
from sparkdl.model.tokenizer import SEGMENT, Tokenizer

TOPICS = {"fruit": ["fig", "pear", "plum"], "tool": ["saw", "axe", "file"], "city": ["東", "köln"]}
FILLERS = ["the", "a", "my", "is", "here", ",", '"']
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "##s", *FILLERS, *sum(TOPICS.values(), [])]  # noqa: RUF017


def word_pieces():
    made = tokenizers.Tokenizer(models.WordPiece({w: i for i, w in enumerate(WORDS)}))
    made.normalizer = normalizers.BertNormalizer(strip_accents=False)
    made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return made


class Bag(nn.Module):
    def __init__(self, outputs):
        self.words, self.segments = nn.Embedding(len(WORDS) + 1, 8, 0), nn.Embedding(2, 8, 0)
        self.body = nn.Sequential(nn.Tanh(), nn.Dropout(0.1))
        self.head = nn.Linear(8, outputs)

    def forward(self, ids):
        packed = pack(ids)
        tokens = self.words(packed.ids % SEGMENT) * (1 + self.segments(packed.ids // SEGMENT))
        return self.head(self.body(packed.mean(tokens)))


def text_model(outputs=3, max_length=40):
    model = sparkdl.Model(Bag(outputs), (max_length,))
    state = state_of(model)
    tokenizer = Tokenizer(word_pieces().to_str(), max_length)
    state.description = replace(state.description, tokenizer=tokenizer)
    return model


def sentences(count, seed=0):
    """Texts, and the topic of each."""
    random = np.random.default_rng(seed)
    topics = random.choice(list(TOPICS), count).tolist()
    words = [
        [*random.choice(FILLERS, random.integers(5)), *random.choice(TOPICS[topic], 2)]
        for topic in topics
    ]
    return [" ".join(random.permutation(each)) for each in words], topics
