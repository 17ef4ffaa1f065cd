import math

import torch
from torch import nn
from torch.nn import functional as F

from tests.pytorch.architectures import ENCODER, TEXT, hugging_face, ids, normal, tokens
from tests.pytorch.unseen.first import pairs


class DLRM(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.bottom = nn.Sequential(nn.Linear(3, width), nn.ReLU())
        self.tables = nn.ModuleList(nn.Embedding(n, width, sparse=True) for n in (4, 5, 6))
        self.top = nn.Sequential(nn.Linear(width + 6, 8), nn.ReLU(), nn.Linear(8, 1))

    def forward(self, numbers, codes):
        x = self.bottom(numbers)
        batch, width = x.shape
        found = [table(codes[:, i]) for i, table in enumerate(self.tables)]
        stacked = torch.cat([x, *found], 1).view(batch, -1, width)
        products = torch.bmm(stacked, stacked.transpose(1, 2))
        rows, columns = torch.tril_indices(4, 4, -1)
        return self.top(torch.cat([x, products[:, rows, columns]], 1))


class TabNet(nn.Module):
    def __init__(self, features=5, width=4, steps=2):
        super().__init__()
        self.norm, self.head = nn.BatchNorm1d(features, momentum=0.01), nn.Linear(width, 2)
        self.transformers = nn.ModuleList(
            nn.Sequential(nn.Linear(features, 4 * width, False), nn.GLU()) for _ in range(steps + 1)
        )
        self.attentions = nn.ModuleList(nn.Linear(width, features) for _ in range(steps))

    def sparsemax(self, x):
        ranked = x.sort(-1, descending=True).values
        sums, ranks = ranked.cumsum(-1) - 1, torch.arange(1, x.size(-1) + 1, dtype=x.dtype)
        support = (ranks * ranked > sums).sum(-1, keepdim=True)
        return torch.clamp(x - sums.gather(-1, support - 1) / support.to(x.dtype), min=0)

    def forward(self, x):
        x = self.norm(x)
        prior, total, entropy = torch.ones(x.shape).to(x), 0, 0
        _, attended = self.transformers[0](x).chunk(2, 1)
        for transformer, attention in zip(self.transformers[1:], self.attentions, strict=True):
            mask = self.sparsemax(attention(attended) * prior)
            prior, entropy = prior * (1.3 - mask), entropy + (mask * (mask + 1e-15).log()).sum(1)
            decided, attended = (transformer(mask * x) * math.sqrt(0.5)).chunk(2, 1)
            total = total + decided.relu()
        return self.head(total), entropy


class AttentionDecoder(nn.Module):
    def __init__(self, width=6):
        super().__init__()
        self.words, self.encoder = nn.Embedding(50, width), nn.GRU(width, width, batch_first=True)
        self.score = nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, 1))
        self.cell, self.head = nn.GRUCell(2 * width, width), nn.Linear(width, 50)

    def forward(self, source, target):
        memory, state = self.encoder(self.words(source))
        state, outputs = state.squeeze(0), memory.new_zeros(target.size(1), target.size(0), 50)
        for step in range(target.size(1)):
            query = state.unsqueeze(1).repeat(1, memory.size(1), 1)
            scores = self.score(torch.cat((query, memory), 2)).squeeze(2)
            weights = scores.masked_fill(source == 0, -1e10).softmax(1).unsqueeze(1)
            context = weights.bmm(memory).squeeze(1)
            state = self.cell(torch.cat((self.words(target[:, step]), context), 1), state)
            outputs[step] = self.head(state)
        return outputs.permute(1, 2, 0)


class KeywordSpotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(16))
        self.register_buffer("filters", torch.rand(9, 6))
        self.body = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ELU())
        self.lstm, self.head = nn.LSTM(12, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, wave):
        power = torch.stft(wave, 16, 8, window=self.window, return_complex=True).abs().pow(2)
        x = 10 * torch.log10((power.transpose(1, 2) @ self.filters).clamp(min=1e-10))
        x = F.max_pool2d(self.body(x.unsqueeze(1)), (1, 2))
        return self.head(self.lstm(x.permute(0, 2, 1, 3).flatten(2))[0][:, -1])


ROUND = {
    "bart": hugging_face(
        "BartForConditionalGeneration",
        pairs,
        vocab_size=50,
        d_model=16,
        **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
        **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 24 for side in ("encoder", "decoder")},
    ),
    "modernbert": hugging_face(
        "ModernBertForSequenceClassification", tokens, **TEXT, pad_token_id=0, local_attention=4
    ),
    "mpnet": hugging_face("MPNetModel", tokens, **TEXT),
    "segformer": hugging_face(
        "SegformerForSemanticSegmentation",
        normal(3, 32, 32),
        num_encoder_blocks=2,
        depths=[1, 1],
        sr_ratios=[2, 1],
        hidden_sizes=[8, 16],
        patch_sizes=[7, 3],
        strides=[4, 2],
        num_attention_heads=[1, 2],
        mlp_ratios=[2, 2],
        decoder_hidden_size=8,
    ),
    "wav2vec2": hugging_face(
        "Wav2Vec2ForSequenceClassification",
        normal(80),
        **ENCODER,
        conv_dim=[8, 8],
        conv_stride=[4, 2],
        conv_kernel=[8, 3],
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        classifier_proj_size=8,
        apply_spec_augment=False,
    ),
    "patchtsmixer": hugging_face(
        "PatchTSMixerForPrediction",
        normal(16, 3),
        num_input_channels=3,
        context_length=16,
        patch_length=4,
        patch_stride=4,
        num_layers=1,
        prediction_length=4,
    ),
    "dlrm": (DLRM, lambda rows: (*normal(3)(rows), torch.randint(4, (rows, 3)))),
    "tabnet": (TabNet, normal(5)),
    "attention_decoder": (AttentionDecoder, lambda rows: (ids(rows), ids(rows, 4))),
    "keyword_spotter": (KeywordSpotter, normal(48)),
}
