import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tokenizers import processors

import sparkdl
from sparkdl.model.tokenizer import SEGMENT, Tokenizer, _far_enough, _kept
from tests.texts import WORDS, sentences, text_model, word_pieces

PROCESSORS = [
    processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
    processors.RobertaProcessing(("[SEP]", 3), ("[CLS]", 2)),
    processors.TemplateProcessing("[CLS] $A", "$A [SEP] $B:1", [("[CLS]", 2), ("[SEP]", 3)]),
]


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("max_length", [9, 10])
@pytest.mark.parametrize("pairs", [False, True])
def test_tokens_are_the_librarys_with_its_truncation(processor, max_length, pairs):
    peer = word_pieces()
    peer.post_processor = processor
    texts = [" ".join(WORDS[5 : 5 + count]) for count in range(max_length + 1)]
    rows = [(a, b) for a in texts for b in texts] if pairs else [(a,) for a in texts]
    lengths = [len(peer.encode(*row)) for row in rows]
    peer.enable_truncation(max_length)
    expected = [peer.encode(*row) for row in rows]
    peer.enable_padding(length=50)
    peer.enable_truncation(7)
    tokens = Tokenizer(peer.to_str(), max_length).encode(*zip(*rows, strict=True))
    assert tokens.counts.tolist() == [len(each) for each in expected]
    assert tokens.cut.tolist() == [length > max_length for length in lengths]
    assert ((tokens.values - 1) % SEGMENT).tolist() == [i for e in expected for i in e.ids]
    assert (tokens.values // SEGMENT).tolist() == [i for e in expected for i in e.type_ids]


def test_a_long_document_is_cut_as_if_it_were_read_whole():
    peer = word_pieces()
    ours = Tokenizer(peer.to_str(), 10)
    texts = [
        "saw",
        "fig " * 280,
        "axes " * 300,
        " " * 9000 + "my plum",
        "fig" + "s" * 5000,
        "東" * 2000,
    ]
    for row in [*zip(texts), *itertools.product(texts, texts)]:
        whole = peer.encode(*row)
        kept = _kept(whole.sequence_ids, 10 - 1 - len(row))
        tokens = ours.encode(*zip(row))
        assert ((tokens.values - 1) % SEGMENT).tolist() == [*itertools.compress(whole.ids, kept)]
        assert tokens.cut.tolist() == [len(whole) > 10]
    assert len(_far_enough(peer, ["fig " * 10**6], 10)) < 300


def test_strings_give_what_their_ids_give():
    model = text_model(max_length=6)
    fig, saw = 1 + WORDS.index("fig"), 1 + WORDS.index("saw")
    expected = model.predict([[3, fig, 5, 4, 0, 0], [3, 4, 0, 0, 0, 0]])
    for form in (list, tuple, np.array, pd.Series, pa.array):
        np.testing.assert_array_equal(model.predict(form(["Figs", ""])), expected)
    np.testing.assert_array_equal(model.predict("Figs"), model.predict(["Figs"])[0])
    pair = model.predict([3, fig, 4, SEGMENT + saw, SEGMENT + 4, 0])
    np.testing.assert_array_equal(model.predict("fig", "saw"), pair)
    np.testing.assert_array_equal(model.predict(["fig"], ["saw"]), [pair])
    np.testing.assert_array_equal(model.predict([("fig", "saw"), ["fig", "saw"]]), [pair] * 2)
    assert model.predict([]).shape == (0, 3)
    assert model.forward(["fig", "saw"]).shape == (2, 3)


def test_long_texts_are_cut_with_one_warning():
    model = text_model(max_length=6)
    with pytest.warns(UserWarning, match=r"2 of 3 rows is longer than max_length \(6") as caught:
        found = model.predict(["fig " * 5, "fig " * 4, "fig " * 5000])
    assert [each.filename for each in caught] == [__file__]
    np.testing.assert_array_equal(found, found[[1, 1, 1]])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((["fig", None],), "input 0, row 1: expected a string, got None"),
        ((["fig"], [3]), "input 1, row 0: expected a string, got 3"),
        ((np.array([["fig", "saw"]]),), "input 0, row 0: expected a string"),
        ((["fig\ud800"],), "input 0, row 0: expected valid text"),
        ((["fig", "saw"], ["axe"]), "as many first texts as second ones, got 2 and 1"),
        (([("a", "b"), ("c",)],), "input 0, row 1: expected a pair of texts"),
        (("a", "b", "c"), "two lists for pairs, got 3 inputs"),
    ],
)
def test_what_is_no_text_is_refused(inputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        text_model().predict(*inputs)


def test_the_tokenizer_stays_with_the_model(tmp_path):
    model, texts = text_model(), sentences(5)[0]
    expected = model.predict(texts)
    model.freeze("words")
    model.save(tmp_path)
    assert "[CLS]" not in (tmp_path / "model.json").read_text()
    for copy in (sparkdl.load(tmp_path), pickle.loads(pickle.dumps(model)), model.extract("head")):
        np.testing.assert_array_equal(copy.predict(texts), expected)


def test_tokenizing_starts_no_thread_and_goes_on_after_a_fork():
    program = """
import os, psutil
from tests.texts import *
tokenizer, texts = Tokenizer(word_pieces().to_str(), 5), sentences(500)[0]
threads = psutil.Process().num_threads()
expected = tokenizer.encode(texts, None).values.tolist()
assert psutil.Process().num_threads() == threads
if not os.fork():
    os._exit(tokenizer.encode(texts).values.tolist() != expected)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
