import torch
from torch import nn
from torch.nn import functional as F

from tests.pytorch.architectures import ENCODER, TEXT, hugging_face, ids, normal, tokens


class Autoformer(nn.Module):
    """Its decomposition, and a filter of the seasonal part's frequencies as in FEDformer."""

    def __init__(self, width=4):
        super().__init__()
        self.embed = nn.Conv1d(3, width, 3, padding=1, padding_mode="circular", bias=False)
        self.filters, self.head = nn.Parameter(torch.rand(width, width, 3, 2)), nn.Linear(12, 4)

    def forward(self, x):
        mean = x.mean(1, keepdim=True).detach()
        x = (x - mean) / torch.sqrt(torch.var(x, dim=1, keepdim=True, unbiased=False) + 1e-5)
        x = self.embed(x.permute(0, 2, 1))
        ends = x[..., :1].repeat(1, 1, 2), x, x[..., -1:].repeat(1, 1, 2)
        trend = F.avg_pool1d(torch.cat(ends, -1), 5, 1)
        spectrum = torch.fft.rfft(x - trend, dim=-1)
        kept, filters = torch.zeros_like(spectrum), torch.view_as_complex(self.filters)
        for i in range(3):
            kept[:, :, i] = torch.einsum("bi,io->bo", spectrum[:, :, i], filters[:, :, i])
        return self.head(torch.fft.irfft(kept, n=x.size(-1)) + trend)


class R2Plus1D(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv3d(2, 5, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False), nn.BatchNorm3d(5)),
            *(nn.ReLU(True), nn.Conv3d(5, 4, (3, 1, 1), padding=(1, 0, 0)), nn.MaxPool3d(2)),
            *(nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(4, 3)),
        )

    def forward(self, clip):
        return self.body(clip)


class XDeepFM(nn.Module):
    def __init__(self, fields=3, width=4):
        super().__init__()
        self.table, self.head = nn.Embedding(50, width), nn.Linear(2 + 4, 1)
        self.crosses = nn.ModuleList(
            [nn.Conv1d(fields * fields, 4, 1), nn.Conv1d(fields * 2, 4, 1)]
        )

    def forward(self, codes):
        h = self.table(codes)
        first, found = h.unsqueeze(2), []
        for cross in self.crosses:
            x = first * h.unsqueeze(1)
            batch, a, b, width = x.shape
            x = F.relu(cross(x.view(batch, a * b, width)))
            if cross is not self.crosses[-1]:
                x, h = torch.split(x, x.shape[1] // 2, dim=1)
            found.append(x)
        return self.head(torch.sum(torch.cat(found, dim=1), 2))


class CapsuleNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(1, 4, 3)
        self.primary = nn.ModuleList(nn.Conv2d(4, 2, 3, 2) for _ in range(3))
        self.routes = nn.Parameter(torch.randn(5, 8, 3, 4))

    def squash(self, x):
        squares = (x**2).sum(-1, keepdim=True)
        return squares / (1 + squares) * x / torch.sqrt(squares)

    def forward(self, x):
        x = F.relu(self.first(x))
        x = self.squash(torch.cat([each(x).view(x.size(0), -1, 1) for each in self.primary], -1))
        priors = x[None, :, :, None, :] @ self.routes[:, None, :, :, :]
        logits = torch.zeros(*priors.size(), dtype=x.dtype)
        for _ in range(3):
            outputs = self.squash((logits.softmax(2) * priors).sum(2, keepdim=True))
            logits = logits + (priors * outputs).sum(-1, keepdim=True)
        return outputs.squeeze().transpose(0, 1).norm(dim=-1)


ROUND = {
    "xlnet": hugging_face(
        "XLNetForSequenceClassification",
        tokens,
        vocab_size=50,
        d_model=16,
        n_layer=1,
        n_head=2,
        d_head=8,
        d_inner=24,
    ),
    "bloom": hugging_face(
        "BloomForCausalLM", tokens, vocab_size=50, hidden_size=16, n_layer=1, n_head=2
    ),
    "convbert": hugging_face(
        "ConvBertForTokenClassification", tokens, **TEXT, embedding_size=8, conv_kernel_size=3
    ),
    "mamba": hugging_face(
        "MambaForCausalLM",
        lambda rows: (ids(rows, 5),),
        vocab_size=50,
        hidden_size=8,
        state_size=4,
        num_hidden_layers=1,
    ),
    "beit": hugging_face(
        "BeitForImageClassification",
        normal(3, 8, 8),
        **ENCODER,
        image_size=8,
        patch_size=4,
        use_relative_position_bias=True,
    ),
    "ast": hugging_face(
        "ASTForAudioClassification",
        normal(12, 8),
        **ENCODER,
        patch_size=4,
        frequency_stride=2,
        time_stride=4,
        max_length=12,
        num_mel_bins=8,
    ),
    "autoformer": (Autoformer, normal(12, 3)),
    "r2plus1d": (R2Plus1D, normal(2, 4, 8, 8)),
    "xdeepfm": (XDeepFM, lambda rows: (ids(rows, 3),)),
    "capsules": (CapsuleNetwork, normal(1, 8, 8)),
}
