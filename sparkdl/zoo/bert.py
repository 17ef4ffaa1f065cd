"""BERT (Devlin et al., 2019), RoBERTa and DistilBERT, under the names of their checkpoints.

Between the embeddings and the pooling, a batch is (tokens, width), with no padding.
"""

from collections.abc import Sequence

import numpy as np

from sparkdl import nn
from sparkdl.language.packing import Packed, pack
from sparkdl.model.tokenizer import SEGMENT
from sparkdl.nn import Tensor
from sparkdl.zoo.architecture import Architecture


class Embeddings(nn.Module):
    def __init__(self, of: Architecture) -> None:
        self.family, self.first_position = of.family, of.positions.start
        skipped = of.padding if of.prefix == "roberta" else None
        self.word_embeddings = nn.Embedding(of.words, of.width, of.padding)
        self.position_embeddings = nn.Embedding(of.positions.stop, of.width, skipped)
        if of.family != "distilbert":
            self.token_type_embeddings = nn.Embedding(of.integer("type_vocab_size", 2), of.width)
        self.LayerNorm, self.dropout = of.norm(), of.dropout()

    def forward(self, batch: Packed) -> Tensor:
        ids = batch.ids - 1
        x: Tensor = self.word_embeddings(ids % SEGMENT)
        if self.family != "distilbert":
            pairs = self.family == "bert" and self.token_type_embeddings.num_embeddings > 1
            x = x + self.token_type_embeddings(ids // SEGMENT if pairs else np.zeros(1, np.int64))
        x = x + self.position_embeddings(batch.positions + self.first_position)
        y: Tensor = self.dropout(self.LayerNorm(x))
        return y


class SelfAttention(nn.Module):
    """`names` are those of the query's, the key's and the value's Linear."""

    def __init__(self, of: Architecture, names: Sequence[str]) -> None:
        self.names, self.heads, self.dropout_p = names, of.heads, of.attention_dropout
        vars(self).update({name: of.linear() for name in names})

    def forward(self, x: Tensor, batch: Packed) -> Tensor:
        q, k, v = (vars(self)[name](x).unflatten(1, (self.heads, -1)) for name in self.names)
        return batch.attention(q, k, v, self.dropout_p).flatten(1)


class Output(nn.Module):
    def __init__(self, of: Architecture) -> None:
        self.dense, self.dropout, self.LayerNorm = of.linear(), of.dropout(), of.norm()

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        y: Tensor = self.LayerNorm(self.dropout(self.dense(x)) + residual)
        return y


class BertLayer(nn.Module):
    def __init__(self, of: Architecture) -> None:
        attention = SelfAttention(of, ("query", "key", "value"))
        self.attention = nn.ModuleDict({"self": attention, "output": Output(of)})
        self.intermediate = nn.Sequential(
            {"dense": of.linear(of.inner_width), "activation": of.activation()}
        )
        self.output = Output(of)

    def forward(self, x: Tensor, batch: Packed, only_first: bool) -> Tensor:
        seen = self.attention["self"](x, batch)
        if only_first:
            x, seen = batch.first(x), batch.first(seen)
        x = self.attention["output"](seen, x)
        y: Tensor = self.output(self.intermediate(x), x)
        return y


class DistilBertLayer(nn.Module):
    def __init__(self, of: Architecture) -> None:
        self.attention = SelfAttention(of, ("q_lin", "k_lin", "v_lin"))
        vars(self.attention)["out_lin"] = of.linear()
        self.sa_layer_norm = of.norm()
        inner = {"lin1": of.linear(of.inner_width), "activation": of.activation()}
        self.ffn = nn.Sequential(inner | {"lin2": of.linear(), "dropout": of.dropout()})
        self.output_layer_norm = of.norm()

    def forward(self, x: Tensor, batch: Packed, only_first: bool) -> Tensor:
        seen = self.attention(x, batch)
        if only_first:
            x, seen = batch.first(x), batch.first(seen)
        x = self.sa_layer_norm(vars(self.attention)["out_lin"](seen) + x)
        y: Tensor = self.output_layer_norm(self.ffn(x) + x)
        return y


class Encoder(nn.Module):
    """A vector for each token. With `only_first` it is (batch, width), for each row's first token,
    which spares the others most of the last layer."""

    def __init__(self, of: Architecture) -> None:
        distilled = of.family == "distilbert"
        self.stack, layer = (
            ("transformer", DistilBertLayer) if distilled else ("encoder", BertLayer)
        )
        self.skipped = 1 + of.padding if of.prefix == "roberta" else 0
        self.embeddings = Embeddings(of)
        layers = nn.ModuleList(layer(of) for _ in range(of.depth))
        vars(self)[self.stack] = nn.ModuleDict({"layer": layers})

    def pack(self, ids: Tensor) -> Packed:
        """RoBERTa counts no position for its padding token, even where a text spells it out."""
        return pack(ids, self.skipped)

    def forward(self, batch: Packed, only_first: bool = False) -> Tensor:
        x: Tensor = self.embeddings(batch)
        layers = vars(self)[self.stack]["layer"]
        for layer in layers:
            x = layer(x, batch, only_first and layer is layers[-1])
        return x


class BertClassifier(nn.Module):
    def __init__(self, of: Architecture, classes: int) -> None:
        self.bert = Encoder(of)
        vars(self.bert)["pooler"] = nn.Sequential({"dense": of.linear(), "activation": nn.Tanh()})
        self.dropout, self.classifier = of.head_dropout(), of.linear(classes)

    def forward(self, ids: Tensor) -> Tensor:
        x = vars(self.bert)["pooler"](self.bert(self.bert.pack(ids), only_first=True))
        logits: Tensor = self.classifier(self.dropout(x))
        return logits


class RobertaClassifier(nn.Module):
    def __init__(self, of: Architecture, classes: int) -> None:
        self.roberta = Encoder(of)
        hidden = {"input_dropout": of.head_dropout(), "dense": of.linear(), "tanh": nn.Tanh()}
        last = {"dropout": of.head_dropout(), "out_proj": of.linear(classes)}
        self.classifier = nn.Sequential(hidden | last)

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.roberta(self.roberta.pack(ids), only_first=True))
        return logits


class DistilBertClassifier(nn.Module):
    def __init__(self, of: Architecture, classes: int) -> None:
        self.distilbert, self.pre_classifier = Encoder(of), of.linear()
        self.dropout, self.classifier = of.head_dropout(), of.linear(classes)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.pre_classifier(self.distilbert(self.distilbert.pack(ids), only_first=True)).relu()
        logits: Tensor = self.classifier(self.dropout(x))
        return logits
