"""What `to_huggingface` writes is loaded by the libraries that it is for."""

import os

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers

import sparkdl
from sparkdl import nn, optim, zoo
from sparkdl.model import state_of
from tests.zoo import checkpoints
from tests.zoo.checkpoints import (
    FAMILIES,
    TEXTS,
    assert_close,
    edit,
    logits,
    vectors,
    write,
    write_sentences,
)

pytestmark = checkpoints.cuts_texts


def tuned(model, folder):
    """Trained, saved and loaded again."""
    tokenizer, before = state_of(model).description.tokenizer, model.predict(TEXTS)
    data = tokenizer.padded(TEXTS), np.eye(5, model.output_shape[0])
    sparkdl.fit(model, data, loss="mse", optimizer=optim.Adam(0.02), epochs=2, progress=False)
    assert np.abs(model.predict(TEXTS) - before).max() > 0.01
    model.save(folder / "saved")
    return sparkdl.load(folder / "saved")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_with_adapters_loads_in_transformers(family, tmp_path):
    write(source := tmp_path / "source", family, "ForMaskedLM").half().save_pretrained(source)
    model = sparkdl.lora(zoo.pretrained(source, classes=3, max_length=10), rank=2)
    model.class_names = ["no", "perhaps", "да"]
    model = tuned(model, tmp_path)
    sparkdl.to_huggingface(model, folder := tmp_path / "out")
    assert_close(model.predict(TEXTS), logits(folder, TEXTS))
    answer = transformers.pipeline("text-classification", str(folder))(TEXTS[4])[0]
    assert answer["label"] == model.class_names[model.predict(TEXTS[4]).argmax()]
    assert transformers.AutoModel.from_pretrained(folder).dtype == torch.float32
    assert zoo.pretrained(folder).class_names == model.class_names


@pytest.mark.parametrize(("classes", "dense"), [(None, True), (3, False), (1, True)])
def test_a_sentence_model_loads_in_sentence_transformers_and_here(classes, dense, tmp_path):
    source = write_sentences(tmp_path, dense=dense)
    edit(source / "tokenizer_config.json", do_lower_case=False)
    edit(source / "sentence_bert_config.json", do_lower_case=True)
    model = zoo.pretrained(source, classes=classes, max_length=10)
    model.class_names = ["a", "b", "c"] if classes == 3 else None
    model = tuned(sparkdl.lora(model) if dense else model, tmp_path)
    sparkdl.to_huggingface(model, folder := tmp_path / "out")
    assert_close(model.predict(TEXTS), vectors(folder, TEXTS))
    _, report = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    again = zoo.pretrained(folder)
    assert_close(again.predict(TEXTS), model.predict(TEXTS))
    assert again.class_names == model.class_names
    other = zoo.pretrained(folder, classes=5).state_dict()
    assert other["classifier.weight"].shape == (5, 7 if dense else 12)


def test_a_vision_transformer_loads_in_transformers(tmp_path):
    write(tmp_path / "source", "vit", "")
    model = zoo.pretrained(tmp_path / "source", classes=4, dtype="float64")
    sparkdl.to_huggingface(model, tmp_path / "out")
    peer = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "out")
    processor = transformers.ViTImageProcessorPil.from_pretrained(tmp_path / "out")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 12, 12), np.uint8)
    expected = peer(**processor(list(pixels), return_tensors="pt")).logits
    assert_close(model.predict(pixels), expected.detach().numpy())


@pytest.mark.parametrize("step", ["write", "set aside", "move in"])
def test_a_failed_export_leaves_the_earlier_one(step, tmp_path, monkeypatch):
    source, folder = write_sentences(tmp_path / "source"), tmp_path / "exports" / "out"
    sparkdl.to_huggingface(zoo.pretrained(source, classes=2), folder)
    before, model, rename = contents(folder.parent), zoo.pretrained(source), os.rename

    def full(*_):
        raise OSError("No space left on device")

    def failing(old, new):
        fails = new.name == "earlier" if step == "set aside" else old.name == "new"
        return (full if fails else rename)(old, new)

    with monkeypatch.context() as patch:
        patch.setattr(
            *(("safetensors.numpy.save", full) if step == "write" else (os, "rename", failing))
        )
        with pytest.raises(OSError, match=r"cannot export to .*No space left"):
            sparkdl.to_huggingface(model, folder)
    assert contents(folder.parent) == before
    sparkdl.to_huggingface(model, folder)
    assert (os.listdir(folder.parent), (folder / "2_Dense").exists()) == (["out"], False)
    assert_close(model.predict(TEXTS), vectors(folder, TEXTS))


def test_what_is_not_exported(tmp_path):
    write(tmp_path / "source", "bert")
    model, folder = zoo.pretrained(tmp_path / "source"), tmp_path / "out"
    for other in sparkdl.Model(nn.Linear(2, 2), (2,)), model.extract("bert"):
        with pytest.raises(ValueError, match=r"expected a whole transformer from zoo\.pretrained"):
            sparkdl.to_huggingface(other, folder)
    with pytest.raises(ValueError, match="folder: expected a local folder's path"):
        sparkdl.to_huggingface(model, "s3://bucket/model")
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"it holds notes\.txt, which would be lost"):
        sparkdl.to_huggingface(model, folder)
    with pytest.raises(ValueError, match="it is a file"):
        sparkdl.to_huggingface(model, folder / "notes.txt")
    assert contents(folder) == {folder / "notes.txt": b"mine"}


@pytest.mark.parametrize(
    ("labels", "loss", "column"),
    [(["size"], "mse", "prediction"), (["rude", "urgent"], "bce_with_logits", "probability")],
)
def test_a_pipeline_reads_quantities_and_several_labels_as_we_do(labels, loss, column, tmp_path):
    write(tmp_path / "source", "bert", "ForMaskedLM")
    model = zoo.pretrained(tmp_path / "source", classes=len(labels))
    rows = pa.table({"text": TEXTS, **{name: [0.0, 1, 1, 0, 1] for name in labels}})
    options = {"features": "text", "label": labels, "loss": loss, "progress": False}
    sparkdl.fit(model, rows, optimizer=optim.Adam(0.02), **options)
    expected = np.ravel(sparkdl.predict(model, rows)[column][0].as_py())
    sparkdl.to_huggingface(model, folder := tmp_path / "out")
    (answers,) = transformers.pipeline("text-classification", str(folder), top_k=None)(TEXTS[:1])
    scores = {each["label"]: each["score"] for each in answers}
    assert_close(np.array([scores[x] for x in (labels if labels[1:] else scores)]), expected)
    again = sparkdl.predict(zoo.pretrained(folder), rows, features="text")
    assert_close(np.ravel(again[column][0].as_py()), expected)
