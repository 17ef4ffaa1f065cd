import gc
import sys

from sparkdl.data import Field, convert, vocabulary
from tests.data.tables import batch


def test_each_vocabulary_is_hashed_once_however_many_there_are(monkeypatch):
    hashed, positions = [], vocabulary._positions
    monkeypatch.setattr(vocabulary, "_positions", lambda *a: hashed.append(a) or positions(*a))
    words = {i: (f"a{i}", f"b{i}") for i in range(70)}
    field = Field(tuple(map(str, words)), (70,), "int64", vocabularies=words)
    data = batch(**{str(i): each[::-1] for i, each in words.items()})
    for _ in range(3):
        assert convert(data, [field], skip_invalid=False)[0][0].tolist() == [[2] * 70, [1] * 70]
    assert len(hashed) == 70


def test_no_word_outlives_its_field():
    word = "".join(["rare", "word"])
    before = sys.getrefcount(word)
    field = Field(("x",), (), "int64", vocabularies={0: (word,)})
    assert convert(batch(x=["rareword"]), [field], skip_invalid=False)[0][0].tolist() == [1]
    del field
    gc.collect()
    assert sys.getrefcount(word) == before
