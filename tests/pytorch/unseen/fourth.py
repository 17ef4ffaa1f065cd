import torch
from torch import nn
from torch.nn import functional as F

from tests.pytorch.architectures import ENCODER, TEXT, hugging_face, ids, normal, tokens


class NBeats(nn.Module):
    def __init__(self, past=12, future=4):
        super().__init__()
        self.past = past
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(past, 8), nn.ReLU(), nn.Linear(8, 3, bias=False)) for _ in "ab"
        )
        self.times = torch.arange(past + future) / (past + future)

    def forward(self, x):
        t, forecast = self.times.to(x), 0
        trend = torch.stack([t**i for i in range(3)])
        season = torch.stack([torch.cos(2 * torch.pi * i * t) for i in range(3)])
        for block, basis in zip(self.blocks, (trend, season), strict=True):
            y = block(x).mm(basis)
            x, forecast = x - y[:, : self.past], forecast + y[:, self.past :]
        return forecast


class DeepInterest(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.items = nn.Embedding(50, width, padding_idx=0)
        self.attend = nn.Sequential(nn.Linear(4 * width, 6), nn.PReLU(), nn.Linear(6, 1))
        self.hidden, self.norm = nn.Linear(2 * width, 6), nn.BatchNorm1d(6, 1e-8, affine=False)
        self.alpha, self.head = nn.Parameter(torch.zeros(6)), nn.Linear(6, 1)

    def forward(self, history, item):
        keys, target = self.items(history), self.items(item)
        query = target[:, None].expand_as(keys)
        scores = self.attend(torch.cat([query, keys, query - keys, query * keys], -1)).mT
        seen = torch.arange(history.size(1)).repeat(history.size(0), 1) < history.ne(0).sum(1, True)
        scores = torch.where(seen.unsqueeze(1), scores, torch.ones_like(scores) * (1 - 2**32))
        x = self.hidden(torch.cat([(scores.softmax(-1) @ keys).squeeze(1), target], 1))
        gate = self.norm(x).sigmoid()
        return self.head(gate * x + self.alpha * (1 - gate) * x)


class ObliviousTrees(nn.Module):
    def __init__(self, features=5, trees=3, depth=2):
        super().__init__()
        self.choices = nn.Parameter(torch.rand(features, trees, depth))
        self.thresholds, self.heat = (nn.Parameter(torch.randn(trees, depth)) for _ in "ab")
        self.leaves = nn.Parameter(torch.randn(trees, 2, 2**depth))
        codes = (torch.arange(2**depth) // 2 ** torch.arange(depth)[:, None] % 2).float()
        self.codes = nn.Parameter(torch.stack([codes, 1 - codes], -1), requires_grad=False)

    def forward(self, x):
        values = torch.einsum("bi,ind->bnd", x, self.choices.softmax(0))
        logits = (values - self.thresholds) * torch.exp(-self.heat)
        sides = (0.5 * torch.stack([-logits, logits], -1) + 0.5).clamp_(0, 1)
        reached = torch.einsum("btds,dcs->btdc", sides, self.codes).prod(-2)
        return torch.einsum("bnd,ncd->bnc", reached, self.leaves).mean(1)


class ConvTasNet(nn.Module):
    def __init__(self, width=6):
        super().__init__()
        self.encoder, self.decoder = nn.Conv1d(1, width, 4, 2), nn.ConvTranspose1d(width, 1, 4, 2)
        self.masker = nn.Sequential(
            *(nn.GroupNorm(1, width, 1e-8), nn.Conv1d(width, width, 3, 1, 2, 2, width), nn.PReLU()),
            nn.Conv1d(width, 2 * width, 1),
        )

    def forward(self, wave):
        batch, length = wave.shape
        x = F.relu(self.encoder(F.pad(wave.unsqueeze(1), (0, length % 2))))
        masked = self.masker(x).view(batch, 2, *x.shape[1:]).softmax(1) * x.unsqueeze(1)
        return self.decoder(masked.view(batch * 2, *x.shape[1:])).view(batch, 2, -1)[..., :length]


ROUND = {
    "gpt_neox": hugging_face("GPTNeoXForCausalLM", tokens, **TEXT),
    "mobilebert": hugging_face(
        "MobileBertForQuestionAnswering",
        tokens,
        **TEXT | {"num_hidden_layers": 1},
        embedding_size=8,
        intra_bottleneck_size=8,
        num_feedforward_networks=2,
    ),
    "fnet": hugging_face("FNetForSequenceClassification", lambda rows: (ids(rows),), **TEXT),
    "dinov2": hugging_face(
        "Dinov2ForImageClassification", normal(3, 12, 12), **ENCODER, image_size=8, patch_size=4
    ),
    "poolformer": hugging_face(
        "PoolFormerForImageClassification",
        normal(3, 16, 16),
        num_encoder_blocks=2,
        depths=[1, 1],
        hidden_sizes=[8, 16],
        patch_sizes=[7, 3],
        strides=[4, 2],
        padding=[2, 1],
    ),
    "clip_text": hugging_face("CLIPTextModelWithProjection", tokens, **TEXT, eos_token_id=2),
    "nbeats": (NBeats, normal(12)),
    "deep_interest": (DeepInterest, lambda rows: (ids(rows), torch.randint(1, 50, (rows,)))),
    "oblivious_trees": (ObliviousTrees, normal(5)),
    "conv_tasnet": (ConvTasNet, normal(21)),
}
