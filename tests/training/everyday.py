"""Networks and losses as people write them in PyTorch. Below `parameter`, this source is run with
either library."""

import math

import sparkdl.nn.functional as F
from sparkdl import nn
from sparkdl import ops as torch


def parameter(*shape):
    return nn.Parameter(shape, nn.init.normal(std=0.1))


class RotaryAttention(nn.Module):
    def __init__(self, width, heads, length):
        super().__init__()
        self.heads, depth = heads, width // heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        rates = 1.0 / 10000 ** (torch.arange(0, depth, 2) / depth)
        angles = torch.arange(length)[:, None] * rates[None, :]
        angles = torch.cat((angles, angles), dim=-1)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def rotate(self, x):
        first, second = x.chunk(2, dim=-1)
        return x * self.cos + torch.cat((-second, first), dim=-1) * self.sin

    def forward(self, x, padding):
        batch, length, width = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        scores = self.rotate(q) @ self.rotate(k).transpose(-2, -1) / math.sqrt(q.size(-1))
        weights = F.softmax(scores.masked_fill(padding[:, None, None, :], float("-inf")), dim=-1)
        mixed = torch.einsum("bhqk,bhkd->bqhd", weights, v)
        return self.out(mixed.reshape(batch, length, width))


class EncoderBlock(nn.Module):
    def __init__(self, width, heads, length):
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(width, eps=1e-6), nn.LayerNorm(width)
        self.attention = RotaryAttention(width, heads, length)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x, padding):
        x = x + self.attention(self.norm1(x), padding)
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class RotaryEncoder(nn.Module):
    def __init__(self, words=20, width=16, length=7):
        super().__init__()
        self.words = nn.Embedding(words, width, padding_idx=0)
        self.blocks = nn.ModuleList(EncoderBlock(width, 2, length) for _ in range(2))
        self.head = nn.Linear(width, 3)

    def forward(self, ids):
        x, padding = self.words(ids), ids == 0
        for block in self.blocks:
            x = block(x, padding)
        kept = (~padding).unsqueeze(-1)
        return self.head((x * kept).sum(1) / kept.sum(1).clamp(min=1))


class DeepFM(nn.Module):
    def __init__(self, fields=3, values=5, width=4):
        super().__init__()
        self.register_buffer("offsets", torch.arange(fields) * values)
        self.bias = parameter(1)
        self.linear = nn.Embedding(fields * values, 1)
        self.factors = nn.Embedding(fields * values, width)
        self.deep = nn.Sequential(nn.Linear(fields * width, 16), nn.PReLU(), nn.Linear(16, 1))

    def forward(self, ids):
        ids = ids + self.offsets
        v = self.factors(ids)
        pairs = 0.5 * (v.sum(dim=1) ** 2 - (v**2).sum(dim=1)).sum(dim=1, keepdim=True)
        return (self.bias + self.linear(ids).sum(1) + pairs + self.deep(v.flatten(1))).squeeze(1)


class CrossExperts(nn.Module):
    """A mixture of cross layers of low rank."""

    def __init__(self, width, experts=3, rank=4):
        super().__init__()
        self.u, self.v = parameter(experts, width, rank), parameter(experts, width, rank)
        self.c, self.bias = parameter(experts, rank, rank), parameter(width, 1)
        self.gate = nn.Linear(width, experts, bias=False)

    def forward(self, first, x):
        outputs = []
        for u, v, c in zip(self.u, self.v, self.c, strict=True):
            low = torch.tanh(torch.matmul(c, torch.tanh(torch.matmul(v.t(), x.unsqueeze(2)))))
            outputs.append(first * (torch.matmul(u, low) + self.bias).squeeze(2))
        shares = self.gate(x).softmax(1).unsqueeze(2)
        return x + torch.bmm(torch.stack(outputs, dim=2), shares).squeeze(2)


class DCNv2(nn.Module):
    def __init__(self, fields=3, values=5, numbers=6):
        super().__init__()
        self.tables = nn.ModuleDict({f"field{i}": nn.Embedding(values, 2) for i in range(fields)})
        width = 2 * fields + numbers
        self.cross, self.experts = nn.Linear(width, width), CrossExperts(width)
        self.deep = nn.Sequential(nn.Linear(width, 8), nn.ReLU())
        self.head = nn.Linear(width + 8, 1)

    def forward(self, ids, numbers):
        looked_up = [table(ids[:, i]) for i, table in enumerate(self.tables.values())]
        first = torch.cat([*looked_up, torch.log1p(numbers.abs())], dim=1)
        x = self.experts(first, first * self.cross(first) + first)
        return torch.sigmoid(self.head(torch.cat([x, self.deep(first)], dim=1)))[:, 0]


class BasisBlock(nn.Module):
    def __init__(self, basis, past):
        super().__init__()
        self.register_buffer("basis", basis)
        self.layers = nn.ModuleList([nn.Linear(past, 16), nn.Linear(16, 16)])
        self.theta = nn.Linear(16, basis.shape[0], bias=False)

    def forward(self, x):
        past = x.shape[1]
        for layer in self.layers:
            x = F.relu(layer(x))
        series = torch.einsum("bp,pt->bt", self.theta(x), self.basis)
        return series[:, :past], series[:, past:]


class NBeats(nn.Module):
    def __init__(self, past=6, future=3):
        super().__init__()
        time = torch.linspace(0, 1, past + future)
        trend = torch.stack([time**power for power in range(3)])
        angles = 2 * math.pi * torch.outer(torch.arange(1.0, 3.0), time)
        seasons = torch.cat([torch.cos(angles), torch.sin(angles)])
        shared = BasisBlock(trend, past)
        others = [BasisBlock(basis, past) for basis in (seasons, torch.eye(past + future))]
        self.blocks = nn.ModuleList([shared, shared, *others])

    def forward(self, x):
        residual, forecast = x.flip(dims=(1,)), x[:, -1:]
        for block in self.blocks:
            backcast, part = block(residual)
            residual, forecast = residual - backcast, forecast + part
        return forecast


class ConvNeXtBlock(nn.Module):
    """With the global response norm of the second version, and the layer scale of the first."""

    def __init__(self, width):
        super().__init__()
        self.depthwise = nn.Conv2d(width, width, kernel_size=7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.gamma, self.scale = parameter(1, 1, 1, 4 * width), parameter(width)

    def forward(self, x):
        y = F.gelu(self.up(self.norm(self.depthwise(x).permute(0, 2, 3, 1))))
        response = torch.norm(y, p=2, dim=(1, 2), keepdim=True)
        y = y + self.gamma * y * response / (response.mean(dim=-1, keepdim=True) + 1e-6)
        return x + (self.scale * self.down(y)).permute(0, 3, 1, 2)


class ConvNeXt(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.stem, self.block = nn.Conv2d(3, width, 2, 2), ConvNeXtBlock(width)
        self.head = nn.Linear(width, 3)

    def forward(self, x):
        x = self.stem(x)
        mean = x.mean(1, keepdim=True)
        x = (x - mean) / torch.sqrt((x - mean).pow(2).mean(1, keepdim=True) + 1e-6)
        return self.head(self.block(x).mean([-2, -1]))


class QuantileRegressor(nn.Module):
    """Its quantiles cannot cross."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 16), nn.ELU(), nn.Linear(16, 3))

    def forward(self, x):
        lowest, gaps = self.body(x).split([1, 2], dim=1)
        return torch.cat([lowest, F.softplus(gaps)], dim=1).cumsum(1)


def classifier():
    return nn.Sequential(nn.Linear(6, 16), nn.GLU(), nn.Mish(), nn.Linear(8, 3))


class VAE(nn.Module):
    def __init__(self, width=16, latent=3):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(width, 32), nn.SiLU(), nn.Linear(32, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, 32), nn.SiLU(), nn.Linear(32, width))

    def forward(self, x):
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        z = mean + torch.randn_like(mean) * torch.exp(0.5 * log_variance) if self.training else mean
        return self.decoder(z), mean, log_variance


def smoothed_cross_entropy(output, label):
    return F.cross_entropy(output, label, reduction="none", label_smoothing=0.1)


def log_loss_of_logits(output, label):
    return F.binary_cross_entropy_with_logits(output, label.type_as(output), reduction="none")


def log_loss(output, label):
    return F.binary_cross_entropy(output, label.type_as(output), reduction="none")


def smape(output, label):
    return (2 * (output - label).abs() / (output.abs().detach() + label.abs())).mean(1)


def pinball(output, label):
    quantiles, error = torch.tensor([0.1, 0.5, 0.9]), label[:, None] - output
    return torch.maximum(quantiles * error, (quantiles - 1) * error).mean(1)


def focal(output, label):
    entropy = F.cross_entropy(output, label, reduction="none")
    return torch.tensor([0.25, 0.5, 1.0])[label] * (1 - torch.exp(-entropy)) ** 2 * entropy


def negative_elbo(outputs, label):
    logits, mean, log_variance = outputs
    divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp(), dim=1)
    return F.binary_cross_entropy_with_logits(logits, label, reduction="none").sum(1) + divergence
