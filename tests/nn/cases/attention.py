import numpy as np

from tests.nn.case import Case, called, network, ops

QUERIES, KEYS = (4, 6), (5, 6)
LATER = np.triu(np.ones((4, 5), bool), 1)


def hidden(noise):
    """A padding mask that differs by row, and never hides the first key."""
    return noise > noise[:, :1]


def _own(*arguments, **options):
    def forward(x, attention):
        return attention(x, x, x)

    return lambda nn: network(nn, forward, attention=nn.MultiheadAttention(*arguments, **options))


def _cross(call=lambda attention, *inputs: attention(*inputs), **options):
    def build(nn):
        attention = nn.MultiheadAttention(6, 2, batch_first=True, **options)
        return network(nn, lambda *inputs, layer: call(layer, *inputs), layer=attention)

    return build


def _length_first(nn):
    def forward(q, k, noise, attention):
        q, k = q.transpose(0, 1), k.transpose(0, 1)
        y, weights = attention(q, k, k, hidden(noise), attn_mask=ops(nn).tensor(LATER))
        return y.transpose(0, 1), weights

    return network(nn, forward, attention=nn.MultiheadAttention(6, 3))


def _causal(nn):
    def forward(x, attention):
        mask = ops(nn).tensor(LATER[:, :4])
        return attention(x, x, x, need_weights=False, attn_mask=mask, is_causal=True)[0]

    return network(nn, forward, attention=nn.MultiheadAttention(6, 2, batch_first=True))


def _blind_rows(attention, q, k, noise):
    return attention(q, k, k, noise + 9 * noise[:, :1] > 0, need_weights=False)[0]


CASES = [
    Case(_own(6, 3, batch_first=True), QUERIES),
    Case(_own(6, 1, 1.0, False, batch_first=True), QUERIES),
    Case(_cross(), QUERIES, KEYS, KEYS),
    Case(_cross(kdim=3, vdim=7), QUERIES, (5, 3), (5, 7)),
    Case(_cross(lambda a, q, k: a(q, k, k, average_attn_weights=False)), QUERIES, KEYS),
    Case(_cross(lambda a, q, k, m: a(q, k, k, m)), QUERIES, KEYS, (5,)),
    Case(
        _cross(lambda a, q, k, m: a(q, k, k, attn_mask=m.flatten(0, 1))), QUERIES, KEYS, (2, 4, 5)
    ),
    Case(_cross(lambda a, q, k, m: a(q, k, k, m), add_bias_kv=True), QUERIES, KEYS, (5,)),
    Case(_cross(lambda a, q, k, m: a(q, k, k, m), add_zero_attn=True), QUERIES, KEYS, (5,)),
    Case(_cross(_blind_rows), QUERIES, KEYS, (5,), rows=6),
    Case(_length_first, QUERIES, KEYS, (5,)),
    Case(_causal, QUERIES),
    called(lambda F, q, k, v: F.scaled_dot_product_attention(q, k, v), QUERIES, KEYS, (5, 3)),
    called(lambda F, q, k, m: F.scaled_dot_product_attention(q, k, k, m), QUERIES, KEYS, m=~LATER),
    called(lambda F, q: F.scaled_dot_product_attention(q, q, q, is_causal=True), (2, 4, 6)),
]
