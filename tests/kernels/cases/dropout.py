import numpy as np

from tests.kernels.case import Call, between, case, normal, pick, width


def scramble(h):
    h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
    h = (h ^ (h >> 13)) * np.uint32(0xC2B2AE35)
    return h ^ (h >> 16)


@case("dropout")
def dropout(rng):
    x = normal(rng, pick(rng, width(rng), 9001))
    key, stream, p = between(rng, 0, 2**62), between(rng, 0, 99), pick(rng, 0, 0.1, 0.5, 0.9, 1)
    inner = scramble(np.array([(key + stream) % 2**32], np.uint32))
    bits = scramble(scramble(np.arange(x.size, dtype=np.uint32) ^ inner) + np.uint32(key >> 32))
    kept = (bits >> 8) / 2**24 >= np.float32(p)
    y = x * kept / (1 - p) if p < 1 else 0 * x
    return Call({"x": x, "key": np.array([key]), "stream": stream, "p": p}, {"y": y})
