"""A checkpoint's tokenizer, from tokenizer.json or from the older vocabulary files."""

from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from sparkdl.zoo.checkpoint import Checkpoint, Document

SETTINGS = "tokenizer_config.json"

_Token = tuple[str, int]
_BERT = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
_ROBERTA = {f"{role}_token": f"<{role}>" for role in ("unk", "pad", "mask")} | {
    "cls_token": "<s>",
    "sep_token": "</s>",
}
_NORMALIZER = {  # the settings that transformers puts before what tokenizer.json says
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def read(checkpoint: Checkpoint, words: int, lower_case: bool) -> tuple[str, Document]:
    """The tokenizer as JSON, and the settings with which transformers makes the same of it."""
    settings = checkpoint.document("special_tokens_map.json") | checkpoint.document(SETTINGS)
    settings.pop("auto_map", None)
    try:
        tokenizer = _stored(checkpoint, settings)
        if tokenizer is not None:
            _configure(tokenizer, settings, lower_case)
    except Exception as error:  # tokenizers raises nothing narrower
        raise ValueError(f"its tokenizer cannot be read: {error}") from None
    if tokenizer is None:
        raise ValueError(
            "it has no tokenizer: expected tokenizer.json, vocab.txt, or vocab.json with "
            "merges.txt. transformers writes the first, with "
            "AutoTokenizer.from_pretrained(name).save_pretrained(folder)"
        )
    if (count := max(tokenizer.get_vocab().values(), default=0) + 1) > words:
        raise ValueError(
            f"its tokenizer has {count:,} tokens, but the network has vectors for {words:,}: "
            "use the tokenizer that it was trained with"
        )
    return tokenizer.to_str(), settings


def _stored(checkpoint: Checkpoint, settings: Document) -> Any:
    if (text := checkpoint.text("tokenizer.json")) is not None:
        return tokenizers.Tokenizer.from_str(text)
    if (text := checkpoint.text("vocab.txt")) is not None:
        special = _special(settings, _BERT)
        tokenizer = _word_pieces({word: i for i, word in enumerate(_lines(text))}, special)
    elif (text := checkpoint.text("merges.txt")) and (known := checkpoint.document("vocab.json")):
        special = _special(settings, _ROBERTA)
        tokenizer = _byte_pairs(known, _lines(text), special)
    else:
        return None
    added = {i: {"content": word} for word, i in checkpoint.document("added_tokens.json").items()}
    added |= {int(i): each for i, each in settings.get("added_tokens_decoder", {}).items()}
    tokenizer.add_special_tokens(list(special.values()))
    for i, each in sorted(added.items()):
        tokenizer.add_tokens([tokenizers.AddedToken(**each)])
        if tokenizer.token_to_id(each["content"]) != i:
            raise ValueError(f"the added token {each['content']!r} cannot have the id {i}")
    return tokenizer


def _lines(text: str) -> list[str]:
    """`splitlines` would also break at characters that are tokens."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _special(settings: Document, defaults: dict[str, str]) -> dict[str, str]:
    given = {role: settings.get(role) or default for role, default in defaults.items()}
    return {role: x["content"] if isinstance(x, dict) else x for role, x in given.items()}


def _ends(vocabulary: dict[str, int], special: dict[str, str]) -> tuple[_Token, _Token]:
    if missing := {special[f"{x}_token"] for x in ("sep", "cls", "unk")} - vocabulary.keys():
        raise ValueError(f"its vocabulary lacks {', '.join(sorted(missing))}")
    sep, cls = special["sep_token"], special["cls_token"]
    return (sep, vocabulary[sep]), (cls, vocabulary[cls])


def _word_pieces(vocabulary: dict[str, int], special: dict[str, str]) -> Any:
    tokenizer = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token=special["unk_token"]))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(*_ends(vocabulary, special))
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _byte_pairs(vocabulary: dict[str, int], lines: list[str], special: dict[str, str]) -> Any:
    merges = [x.partition(" ")[::2] for x in lines if x and not x.startswith("#version")]
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(*_ends(vocabulary, special))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _configure(tokenizer: Any, settings: Document, lower_case: bool) -> None:
    """Makes the two agree, by changing either."""
    if tokenizer.truncation:
        settings.setdefault("truncation_side", tokenizer.truncation["direction"])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if isinstance(normalizer := tokenizer.normalizer, normalizers.BertNormalizer):
        for key, name in _NORMALIZER.items():
            setattr(normalizer, name, settings.setdefault(key, getattr(normalizer, name)))
    if isinstance(splitter := tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        stored = splitter.add_prefix_space
        splitter.add_prefix_space = settings.setdefault("add_prefix_space", stored)
    if lower_case:
        steps = [normalizers.Lowercase()] + [normalizer] * (normalizer is not None)
        tokenizer.normalizer = normalizers.Sequence(steps)
