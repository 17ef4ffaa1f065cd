"""What a transformer's config.json says of its layers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sparkdl import _checks, nn
from sparkdl.zoo.checkpoint import CONFIG, Document

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "vit")

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), partial(nn.GELU, "tanh")),
    "relu": nn.ReLU,
    **dict.fromkeys(("silu", "swish"), nn.SiLU),
}
_IN_DISTILBERT = {
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "hidden_act": "activation",
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
    "classifier_dropout": "seq_classif_dropout",
}


@dataclass(frozen=True)
class Architecture:
    """The keys are BERT's, and the defaults are those of transformers."""

    family: str
    config: Document

    @classmethod
    def of(cls, config: Document) -> "Architecture":
        if (family := config.get("model_type")) not in FAMILIES:
            raise ValueError(
                f"{CONFIG}: expected a model_type among {', '.join(FAMILIES)}, got {family!r}. "
                "Load it in PyTorch, and bring it in with sparkdl.from_torch"
            )
        plain = config.get("position_embedding_type") in (None, "absolute")
        for key, changed in {
            "auto_map": config.get("auto_map"),
            "is_decoder": config.get("is_decoder"),
            "position_embedding_type": not plain,
        }.items():
            if changed:
                raise ValueError(
                    f"{CONFIG}: its {key} makes it another network than {family}, and no code "
                    "from a folder is run. Load it in PyTorch, and bring it in with "
                    "sparkdl.from_torch"
                )
        return cls(family, config)

    @property
    def prefix(self) -> str:
        """The encoder's name under a head."""
        return self.family.removeprefix("xlm-")

    @property
    def width(self) -> int:
        return self.integer("hidden_size", 768)

    @property
    def inner_width(self) -> int:
        return self.integer("intermediate_size", 3072)

    @property
    def depth(self) -> int:
        default = 6 if self.family == "distilbert" else 12
        return _checks.integer(*self._entry("num_hidden_layers", default), maximum=1000)

    @property
    def heads(self) -> int:
        heads = self.integer("num_attention_heads", 12)
        if self.width % heads:
            raise ValueError(f"{CONFIG}: expected heads that divide {self.width}, got {heads}")
        return heads

    @property
    def words(self) -> int:
        return self.integer("vocab_size", 50265 if self.family == "roberta" else 30522)

    @property
    def padding(self) -> int:
        return _checks.integer(*self._entry("pad_token_id", int(self.prefix == "roberta")), 0)

    @property
    def positions(self) -> range:
        """The rows of the position table that a text uses. RoBERTa's begin after the padding's."""
        first = self.padding + 1 if self.prefix == "roberta" else 0
        return range(first, self.integer("max_position_embeddings", 512))

    @property
    def attention_dropout(self) -> float:
        return self._rate("attention_probs_dropout_prob", 0 if self.family == "vit" else 0.1)

    def dropout(self) -> nn.Dropout:
        return nn.Dropout(self._rate("hidden_dropout_prob", 0 if self.family == "vit" else 0.1))

    def head_dropout(self) -> nn.Dropout:
        default = 0.2 if self.family == "distilbert" else self.dropout().p
        return nn.Dropout(self._rate("classifier_dropout", default))

    def activation(self) -> nn.Module:
        return _ACTIVATIONS[_checks.choice(*self._entry("hidden_act", "gelu"), _ACTIVATIONS)]()

    def norm(self) -> nn.Module:
        eps = _checks.number(*self._entry("layer_norm_eps", 1e-12), 0)
        return nn.LayerNorm(self.width, 1e-12 if self.family == "distilbert" else eps)

    def linear(self, outputs: int | None = None, bias: bool = True) -> nn.Module:
        """It starts as in transformers, if no weights are stored for it."""
        start = nn.init.normal(std=_checks.number(*self._entry("initializer_range", 0.02), 0))
        outputs = outputs or self.width
        return nn.Linear(None, outputs, bias, weight_init=start, bias_init=nn.init.zeros())

    def integer(self, key: str, default: int) -> int:
        return _checks.integer(*self._entry(key, default))

    def _rate(self, key: str, default: float) -> float:
        return _checks.number(*self._entry(key, default), 0, 1)

    def _entry(self, key: str, default: object) -> tuple[str, object]:
        key = _IN_DISTILBERT.get(key, key) if self.family == "distilbert" else key
        value = self.config.get(key)
        return f"{CONFIG}: {key}", default if value is None else value
