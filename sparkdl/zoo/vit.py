"""The vision transformer (Dosovitskiy et al., 2021), under the names of its checkpoints."""

from sparkdl import _checks, nn, ops
from sparkdl.nn import Tensor, functional
from sparkdl.zoo.architecture import Architecture
from sparkdl.zoo.checkpoint import CONFIG


def sides(of: Architecture, key: str, default: int) -> tuple[int, ...]:
    return _checks.integers(f"{CONFIG}: {key}", of.config.get(key, default), 2)


class Embeddings(nn.Module):
    def __init__(self, of: Architecture) -> None:
        image, patch = sides(of, "image_size", 224), sides(of, "patch_size", 16)
        patches = (image[0] // patch[0]) * (image[1] // patch[1])
        self.image_size = image
        self.cls_token = nn.Parameter((1, 1, of.width))
        self.position_embeddings = nn.Parameter((1, 1 + patches, of.width))
        self.patch_embeddings = nn.Sequential({"projection": nn.Conv2d(3, of.width, patch, patch)})
        self.dropout = of.dropout()

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2:] != self.image_size:
            raise ValueError(f"expected pictures of {self.image_size}, got {x.shape[2:]}")
        x = self.patch_embeddings(x).flatten(2).transpose(1, 2)
        x = ops.cat([self.cls_token.expand(x.shape[0], -1, -1), x], 1)
        y: Tensor = self.dropout(x + self.position_embeddings)
        return y


class SelfAttention(nn.Module):
    def __init__(self, of: Architecture) -> None:
        bias = _checks.flag(f"{CONFIG}: qkv_bias", of.config.get("qkv_bias", True))
        self.heads, self.dropout_p = of.heads, of.attention_dropout
        self.query, self.key, self.value = (of.linear(bias=bias) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            linear(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        p = self.dropout_p if self.dropout_p and self.training else 0.0
        seen = functional.scaled_dot_product_attention(q, k, v, dropout_p=p)
        return seen.transpose(1, 2).flatten(2)


class Layer(nn.Module):
    def __init__(self, of: Architecture) -> None:
        def output() -> nn.Module:
            return nn.Sequential({"dense": of.linear(), "dropout": of.dropout()})

        self.attention = nn.Sequential({"attention": SelfAttention(of), "output": output()})
        self.intermediate = nn.Sequential(
            {"dense": of.linear(of.inner_width), "activation": of.activation()}
        )
        self.output = output()
        self.layernorm_before, self.layernorm_after = of.norm(), of.norm()

    def forward(self, x: Tensor) -> Tensor:
        x = self.attention(self.layernorm_before(x)) + x
        y: Tensor = self.output(self.intermediate(self.layernorm_after(x))) + x
        return y


class ClassToken(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, 0]


def encoder(of: Architecture) -> dict[str, nn.Module]:
    """The layers from a picture to the vector of its class token."""
    layers = nn.Sequential(*(Layer(of) for _ in range(of.depth)))
    return {
        "embeddings": Embeddings(of),
        "encoder": nn.Sequential({"layer": layers}),
        "pooling": ClassToken(),
        "layernorm": of.norm(),
    }
