"""Tiny checkpoints that transformers and sentence-transformers write, and their own answers."""

import json
import string

import numpy as np
import pytest
import tokenizers
import torch
import transformers

TEXTS = ["My card has not arrived!", "", "a b " * 40, "Ünïcode: где моя карта? 卡", "the end"]
FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta"]
LONGEST = 24
LETTERS = [*string.ascii_letters, *"!?:где卡"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "the", *LETTERS]
WORDS += [f"##{letter}" for letter in LETTERS]
ENDS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
BYTES = [*ENDS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ca", "car"]
MERGES = [("c", "a"), ("ca", "r")]

cuts_texts = pytest.mark.filterwarnings("ignore:the text of .* was cut")


def numbered(words):
    return {word: i for i, word in enumerate(words)}


def tokenizer_of(family, **settings):
    settings["model_max_length"] = LONGEST
    if family == "roberta":
        return transformers.RobertaTokenizer(numbered(BYTES), MERGES, **settings)
    if family == "xlm-roberta":
        pieces = [(piece, -1.0) for piece in [*ENDS, "▁", "▁card", *LETTERS]]
        return transformers.XLMRobertaTokenizer(pieces, **settings)
    kind = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
    return kind(numbered(WORDS), **settings)


def config_of(family, dropout=0.0, **settings):
    if family == "distilbert":
        sizes = {"dim": 12, "hidden_dim": 20, "n_layers": 2, "n_heads": 3}
        rates = ("dropout", "attention_dropout", "seq_classif_dropout")
    else:
        sizes = {"hidden_size": 12, "intermediate_size": 20}
        sizes |= {"num_hidden_layers": 2, "num_attention_heads": 3}
        rates = ("hidden_dropout_prob", "attention_probs_dropout_prob")
    if family == "vit":
        sizes |= {"image_size": 12, "patch_size": 4}
    else:
        sizes |= {"vocab_size": 300, "max_position_embeddings": LONGEST + 2 * ("roberta" in family)}
    settings = sizes | dict.fromkeys(rates, dropout) | settings
    return transformers.AutoConfig.for_model(family, **settings)


def shaken(module):
    """Biases start at 0 and norms at 1, which would hide a mix-up of them."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return module.eval()


def write(folder, family, head="ForSequenceClassification", **settings):
    torch.manual_seed(0)
    kind = getattr(transformers, f"AutoModel{head}")
    peer = shaken(kind.from_config(config_of(family, **settings)))
    peer.save_pretrained(folder)
    if family != "vit":
        tokenizer_of(family).save_pretrained(folder)
    return peer


def write_sentences(folder, family="bert", modes="mean", dense=False, normalize=True):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    write(folder / "encoder", family, "")
    stages = [modules.Transformer(str(folder / "encoder")), modules.Pooling(12, modes)]
    stages += [shaken(modules.Dense(stages[1].get_embedding_dimension(), 7))] * dense
    stages += [modules.Normalize()] * normalize
    SentenceTransformer(modules=stages).save(str(folder / "whole"), create_model_card=False)
    return folder / "whole"


def edit(file, **changes):
    earlier = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(earlier | changes))


def encoded(source, *texts, **settings):
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    return tokenizer(*texts, padding=True, truncation=True, return_tensors="pt", **settings)


@torch.no_grad()
def logits(source, *texts, **settings):
    kind = transformers.AutoModelForSequenceClassification
    peer, report = kind.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
    assert not report["missing_keys"]
    return peer(**encoded(source, *texts, **settings)).logits.numpy()


def vectors(source, texts):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(source)).encode(texts)


def assert_close(got, expected, tolerance=1e-5):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)
