from tests.nn.case import Case, network, ops
from tests.nn.cases.attention import LATER, hidden

TARGET, MEMORY = (4, 6), (5, 6)


def _encoding(nn, **options):
    return nn.TransformerEncoderLayer(6, 2, 7, 0.0, **{"batch_first": True} | options)


def _decoding(nn, **options):
    return nn.TransformerDecoderLayer(6, 2, 7, 0.0, batch_first=True, **options)


def _masked_encoder(nn):
    def forward(x, noise, encoder):
        y = encoder(x.transpose(0, 1), ops(nn).tensor(LATER[:, :4]), hidden(noise))
        return y.transpose(0, 1)

    encoder = nn.TransformerEncoder(_encoding(nn, batch_first=False), 2, None, False)
    return network(nn, forward, encoder=encoder)


def _masked_decoder(nn):
    def forward(x, memory, noise, source, decoder):
        later = ops(nn).tensor(LATER)
        return decoder(x, memory, later[:, :4], later, hidden(noise), hidden(source))

    return network(nn, forward, decoder=nn.TransformerDecoder(_decoding(nn), 2, nn.LayerNorm(6)))


CASES = [
    Case(_encoding, TARGET),
    Case(lambda nn: _encoding(nn, activation="gelu", norm_first=True, bias=False), TARGET),
    Case(lambda nn: _encoding(nn, activation=nn.functional.silu, layer_norm_eps=0.1), TARGET),
    Case(lambda nn: nn.TransformerEncoder(_encoding(nn), 2, nn.LayerNorm(6)), TARGET),
    Case(lambda nn: nn.TransformerEncoderLayer(6, 2, 7, 1.0, nn.PReLU(), batch_first=True), TARGET),
    Case(_masked_encoder, TARGET, (4,)),
    Case(lambda nn: _decoding(nn, norm_first=True), TARGET, MEMORY),
    Case(_masked_decoder, TARGET, MEMORY, (4,), (5,)),
]
