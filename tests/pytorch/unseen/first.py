import torch
from torch import nn

from tests.pytorch.architectures import TEXT, hugging_face, ids, normal, tokens


def pairs(rows):
    return tokens(rows) | {"decoder_input_ids": ids(rows, 5)}


class DeepFM(nn.Module):
    def __init__(self, fields=(4, 6, 5), width=4):
        super().__init__()
        self.offsets = [0, *torch.tensor(fields).cumsum(0).tolist()[:-1]]
        self.first, self.second = nn.Embedding(sum(fields), 1), nn.Embedding(sum(fields), width)
        self.deep = nn.Sequential(
            nn.Linear(len(fields) * width, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1)
        )

    def forward(self, x):
        x = x + x.new_tensor(self.offsets).unsqueeze(0)
        e = self.second(x)
        pairwise = 0.5 * torch.sum(e.sum(1) ** 2 - (e**2).sum(1), 1, keepdim=True)
        return torch.sigmoid(self.first(x).sum(1) + pairwise + self.deep(e.view(len(e), -1)))[:, 0]


class TCN(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.utils.parametrizations.weight_norm(nn.Conv1d(width, width, 3, 1, 2 * n, n))
            for n in (1, 2, 4)
        )
        self.head = nn.Linear(width, 2)

    def forward(self, x):
        for each in self.convolutions:
            x = torch.relu(x + each(x)[:, :, : -each.padding[0]].contiguous().relu())
        return self.head(x[:, :, -1])


class CharacterRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters, self.head = nn.Embedding(50, 6), nn.Linear(8, 3)
        self.rnn = nn.RNN(6, 8, 2, batch_first=True)

    def forward(self, x):
        _, last = self.rnn(self.letters(x), torch.zeros(2, x.size(0), 8).to(self.head.weight))
        return self.head(last[-1]).log_softmax(1)


class SASRec(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.items, self.places = nn.Embedding(50, width, padding_idx=0), nn.Embedding(7, width)
        self.norm, self.attention = nn.LayerNorm(width, eps=1e-8), nn.MultiheadAttention(width, 2)
        self.feed = nn.Sequential(nn.Conv1d(width, width, 1), nn.ReLU(), nn.Conv1d(width, width, 1))

    def forward(self, history, candidates):
        x = self.items(history)
        x *= self.items.embedding_dim**0.5
        x += self.places(torch.arange(7).repeat(history.shape[0], 1))
        x *= ~(history == 0).unsqueeze(-1)
        x, future = x.transpose(0, 1), ~torch.tril(torch.ones(7, 7, dtype=torch.bool))
        query = self.norm(x)
        x = (query + self.attention(query, x, x, attn_mask=future)[0]).transpose(0, 1)
        x = x + self.feed(x.transpose(-1, -2)).transpose(-1, -2)
        return self.items(candidates).matmul(x[:, -1].unsqueeze(-1)).squeeze(-1)


ROUND = {
    "albert": hugging_face("AlbertForMaskedLM", tokens, **TEXT, embedding_size=8),
    "t5": hugging_face(
        "T5ForConditionalGeneration",
        pairs,
        vocab_size=50,
        d_model=16,
        d_kv=8,
        d_ff=24,
        num_layers=1,
        num_heads=2,
    ),
    "deberta_v2": hugging_face(
        "DebertaV2ForTokenClassification",
        tokens,
        **TEXT,
        relative_attention=True,
        pos_att_type=["p2c", "c2p"],
        position_buckets=4,
    ),
    "swin": hugging_face(
        "SwinForImageClassification",
        normal(3, 16, 16),
        image_size=16,
        patch_size=2,
        embed_dim=8,
        depths=[2, 1],
        num_heads=[2, 2],
        window_size=4,
    ),
    "regnet": hugging_face(
        "RegNetForImageClassification",
        normal(3, 32, 32),
        embedding_size=8,
        hidden_sizes=[8, 16],
        depths=[1, 1],
        groups_width=4,
    ),
    "whisper": hugging_face(
        "WhisperForAudioClassification",
        normal(6, 12),
        num_mel_bins=6,
        d_model=16,
        encoder_layers=1,
        encoder_attention_heads=2,
        encoder_ffn_dim=24,
        max_source_positions=6,
        classifier_proj_size=8,
    ),
    "deepfm": (DeepFM, lambda rows: (torch.randint(4, (rows, 3)),)),
    "tcn": (TCN, normal(4, 12)),
    "character_rnn": (CharacterRNN, lambda rows: (ids(rows),)),
    "sasrec": (SASRec, lambda rows: (ids(rows), ids(rows, 5))),
}
