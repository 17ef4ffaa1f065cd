from sparkdl import _checks, nn


class TextClassifier(nn.Module):
    def __init__(self, embedding: nn.Module, lstm: nn.Module, dropout: float, classes: int) -> None:
        self.embedding = embedding
        self.lengths = nn.Lengths()
        self.lstm = lstm
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(None, classes)

    def forward(self, words: nn.Tensor) -> nn.Tensor:
        _, (h, _) = self.lstm(self.dropout(self.embedding(words)), lengths=self.lengths(words))
        logits: nn.Tensor = self.head(self.dropout(h.transpose(0, 1).flatten(1)))
        return logits


def text_classifier(
    words: int,
    classes: int = 2,
    embedding_dim: int = 64,
    hidden_size: int = 64,
    bidirectional: bool = True,
    dropout: float = 0.0,
    *,
    sparse: bool = False,
) -> nn.Module:
    """An LSTM's last state, classified. A row is a list of words, or of ids below `words`.

    Id 0 is the padding at the end of a row, and also any word that training did not see.
    """
    small = nn.init.normal(std=0.1)
    table = nn.Embedding(
        _checks.integer("words", words), embedding_dim, 0, sparse=sparse, weight_init=small
    )
    lstm = nn.LSTM(embedding_dim, hidden_size, batch_first=True, bidirectional=bidirectional)
    return TextClassifier(table, lstm, dropout, _checks.integer("classes", classes))
