import numpy as np
import pytest

from sparkdl import Model, nn
from tests.nn.case import network

X = np.random.default_rng(0).standard_normal((200, 5, 6))


def attending(dropout=0.0, **arguments):
    def forward(x, attention):
        return attention(x, x, x, average_attn_weights=False, **arguments)

    attention = nn.MultiheadAttention(6, 2, dropout, batch_first=True)
    return Model(network(nn, forward, attention=attention), X.shape[1:])


def test_is_causal_needs_no_mask():
    later = np.triu(np.ones((5, 5), bool), 1)
    np.testing.assert_equal(
        attending(is_causal=True).predict(X), attending(attn_mask=later).predict(X)
    )


def test_dropout_drops_weights_in_training_alone():
    model = attending(0.25)
    whole, dropped = model.predict(X)[1], model.forward(X)[1]
    np.testing.assert_allclose(whole.sum(-1), 1, rtol=1e-6)
    np.testing.assert_allclose(dropped, (dropped != 0) * whole / 0.75, rtol=1e-5)
    assert np.mean(dropped == 0) == pytest.approx(0.25, abs=0.02)


def test_the_copies_in_a_stack_share_no_weights_and_keep_ties_within_themselves():
    layer = nn.TransformerEncoderLayer(6, 2, 6, batch_first=True)
    layer.linear2 = layer.linear1
    state = Model(nn.TransformerEncoder(layer, 2), X.shape[1:]).state_dict()
    np.testing.assert_array_equal(
        state["layers.1.linear1.weight"], state["layers.1.linear2.weight"]
    )
    assert (state["layers.0.linear1.weight"] != state["layers.1.linear1.weight"]).all()


def test_the_options_of_attention_reach_all_its_parameters():
    layer = nn.MultiheadAttention(6, 2, batch_first=True, bias_init=nn.init.ones())
    state = Model(layer, [X.shape[1:]] * 3).state_dict()
    assert [name for name in state if (state[name] == 1).all()] == ["in_proj_bias", "out_proj.bias"]
