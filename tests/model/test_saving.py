import io
import json
import os
import pickle
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import sparkdl
from sparkdl import Model, nn, optim
from sparkdl._storage import Folder
from sparkdl.model import array_files, saving
from sparkdl.model.state import Vocabulary
from sparkdl.primitives.registered import REGISTRY
from tests.nn.cases.registration import CASES as REGISTERED


def linear(seed=0):
    return Model(nn.Linear(3, 2), (3,), seed)


def wordy(words, seed=0):
    model = linear(seed)
    known = (Vocabulary(0, 0, tuple(words)),)
    model._state.description = replace(model._state.description, vocabularies=known)
    model.class_names = words[:2]
    return model


def assert_holds(path, model):
    loaded = sparkdl.load(path)
    np.testing.assert_equal(loaded.state_dict(), model.state_dict())
    assert (loaded.vocabularies, loaded.class_names) == (model.vocabularies, model.class_names)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def weights_in(folder):
    (path,) = folder.glob("weights-*.safetensors")
    return path


@pytest.fixture
def saved(tmp_path):
    linear().save(tmp_path / "model")
    return tmp_path / "model"


def test_every_setting_survives(tmp_path):
    options = {"weight_regularizer": optim.L1L2(0.5, 0.25), "bias_grad_scale": 3}
    up = nn.ConvTranspose2d(2, 4, 2, groups=2, weight_init=nn.init.normal(5), **options)
    layers = nn.Sequential({"größe": up, "fixed": nn.Conv2d(4, 1, 1).freeze()})
    model = Model(layers, (2, 3, 3), dtype="float64")
    model.class_names = ["Müller", "猫", '"; <b>\n', "\U0001f457"]
    model.save(tmp_path / "mod èle #1?")
    loaded = sparkdl.load(tmp_path / "mod èle #1?")

    def behaviour(model):
        model.reset(4)
        model.load_state_dict({"größe.weight": model.state_dict()["größe.weight"][:, None]}, False)
        model.backward(model.forward(np.ones((2, 5, 4))))
        return repr(model), model.summary(), model.class_names, model.gradients(regularized=True)

    np.testing.assert_equal(behaviour(loaded), behaviour(model))


def test_the_arrays_are_plain_safetensors(saved):
    np.testing.assert_equal(safetensors.numpy.load_file(weights_in(saved)), linear().state_dict())


def test_a_stream_of_arrays_is_what_safetensors_writes():
    arrays = {"b": np.ones((2, 3), "f4"), 'ä"\n': np.arange(3), "a": np.array(1, "f4")}
    arrays |= {"z": np.arange(2.0**18 + 1), "none": np.ones((0, 2))}
    stream = io.BytesIO()
    checksum = array_files.write(arrays, stream.write)
    assert stream.getvalue() == safetensors.numpy.save(arrays)
    stream.seek(0)
    read = array_files.read(lambda size: stream.read(min(size, 1001)), checksum)
    np.testing.assert_equal(read, arrays)


def test_a_uri_names_the_same_folder_as_its_path(tmp_path):
    folder = tmp_path / "a b" / "c"
    linear(1).save(folder.as_uri())
    assert_holds(str(folder), linear(1))
    assert_holds(f"{folder.as_uri()}/", linear(1))


@pytest.mark.parametrize("place", ["s3:/key:hush@bucket/a", Path("s3://key:hush@bucket/a")])
def test_a_uri_with_one_slash_is_not_taken_for_a_local_folder(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"path: expected a URI to begin with \w+://") as raised:
        linear().save(place)
    assert "hush" not in str(raised.value)
    assert not os.listdir()


def test_saving_again_replaces_the_model_and_nothing_else(saved):
    (saved / "notes.txt").write_text("mine")
    for _ in range(2):
        linear(1).save(saved)
        assert_holds(saved, linear(1))
        assert sorted(os.listdir(saved)) == ["model.json", "notes.txt", weights_in(saved).name]


@pytest.mark.parametrize("writes", [0, 1])
def test_a_save_that_fails_leaves_the_old_model(saved, monkeypatch, writes):
    allowed = [None] * writes

    def full(_):
        if not allowed:
            raise OSError("no space left")
        allowed.pop()

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cannot save a model in .*: no space left"):
        linear(1).save(saved)
    assert_holds(saved, linear())
    assert sorted(os.listdir(saved)) == ["model.json", weights_in(saved).name]


def test_a_later_save_clears_what_a_killed_one_left(saved, monkeypatch):
    write = Folder.write

    def killed(folder, name, data):
        if name == "model.json":
            raise SystemExit
        write(folder, name, data)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write", killed)
        with pytest.raises(SystemExit):
            wordy(["a", "b"], 1).save(saved)
    assert_holds(saved, linear())
    linear(2).save(saved)
    assert sorted(os.listdir(saved)) == ["model.json", weights_in(saved).name]


def test_a_save_whose_arrays_another_cleared_writes_them_again(saved, monkeypatch):
    write = Folder.write

    def overtaken(folder, name, data):
        monkeypatch.undo()
        linear(2).save(saved)
        write(folder, name, data)

    monkeypatch.setattr(Folder, "write", overtaken)
    linear(1).save(saved)
    assert_holds(saved, linear(1))


def test_saves_at_once_leave_one_of_their_models(saved):
    models = [wordy(["a", str(seed)], seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for _ in range(20):
            list(pool.map(lambda model: model.save(saved), models))
            assert_holds(saved, models[int(sparkdl.load(saved).class_names[1])])


def test_weights_that_change_during_a_save_still_match_their_checksum(saved, monkeypatch):
    model, writing = linear(1), Folder.writing

    def trained_meanwhile(folder, name):
        model._state.weights += 1
        return writing(folder, name)

    monkeypatch.setattr(Folder, "writing", trained_meanwhile)
    model.save(saved)
    assert (sparkdl.load(saved).state_dict()["bias"] > linear(1).state_dict()["bias"]).all()


def test_saving_copies_no_weights_and_loading_makes_them_once(tmp_path):
    model = Model(nn.Linear(3000, 3000), (3000,))
    size = model._state.weights.nbytes
    assert peak_bytes(lambda: model.save(tmp_path)) < 0.2 * size
    assert peak_bytes(lambda: sparkdl.load(tmp_path)) < 1.2 * size
    assert_holds(tmp_path, model)


def test_words_are_no_part_of_the_manifest(saved):
    model = wordy(["Ёлка", "caf\udce9", "a\nb", "\0", "", *map(str, range(10_000))])
    model.save(saved)
    assert_holds(saved, model)
    assert (saved / "model.json").stat().st_size < 2000
    assert pickle.loads(pickle.dumps(model)).vocabularies == model.vocabularies

    (columns,) = saved.glob("columns-*.json")
    for damaged in (b"", columns.read_bytes().replace(b"99", b"98")):
        columns.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"columns-\w+\.json is damaged"):
            sparkdl.load(saved)


@pytest.mark.full
def test_a_million_cyrillic_names_open(saved):
    model = wordy([f"{'Шоколад молочный фундуковый ' * 2}{i}" for i in range(10**6)])
    model.save(saved)
    assert_holds(saved, model)


@pytest.mark.parametrize("limit", ["LARGEST_MANIFEST", "LARGEST_COLUMNS"])
def test_a_model_too_large_to_load_is_not_saved(saved, monkeypatch, limit):
    monkeypatch.setattr(saving, limit, 1000)
    model = Model(nn.Sequential(*(nn.Linear(3, 3) for _ in range(9))), (3,))
    model.class_names = ["a" * 1000, "b", "c"]
    with pytest.raises(ValueError, match=r"cannot save a model in .* at most 1,000 bytes"):
        model.save(saved)
    assert_holds(saved, linear())


def test_a_network_that_would_not_load_is_not_saved(saved):
    state = (model := linear(1))._state
    state.description = replace(state.description, graph=replace(state.graph, outputs=("bias",)))
    with pytest.raises(ValueError, match=r"cannot save a model in .* the batch on its first axis"):
        model.save(saved)
    assert_holds(saved, linear())


def test_a_load_that_a_save_overtakes_gets_the_new_model(saved, monkeypatch):
    read = Folder.read

    def overtaken(folder, name, limit):
        data = read(folder, name, limit)
        monkeypatch.undo()
        linear(1).save(saved)
        return data

    monkeypatch.setattr(Folder, "read", overtaken)
    assert_holds(saved, linear(1))


def test_another_programs_model_is_left_alone(tmp_path):
    (tmp_path / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(ValueError, match=r"holds another program's model\.json"):
        linear().save(tmp_path)
    assert os.listdir(tmp_path) == ["model.json"]


def test_a_manifest_that_an_editor_saved_again_still_loads(saved):
    text = json.dumps(json.loads((saved / "model.json").read_bytes()), indent=2, sort_keys=True)
    (saved / "model.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_holds(saved, linear())


def edited(**changes):
    def edit(folder):
        manifest = folder / "model.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))

    return edit


def linked_out(path):
    path.symlink_to(path.rename(path.parent.with_name("model-elsewhere")))


def replaced_by_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "has no file model.json": shutil.rmtree,
    "has no file weights-": lambda folder: weights_in(folder).unlink(),
    "has no file": lambda folder: replaced_by_a_pipe(folder / "model.json"),
    "model.json is not JSON": lambda folder: (folder / "model.json").write_text("{"),
    "RecursionError": lambda folder: (folder / "model.json").write_text("[" * 10**6),
    "at most 268,435,456 bytes": lambda folder: os.truncate(folder / "model.json", 2**30),
    "its checksum does not match": lambda folder: os.truncate(weights_in(folder), 100),
    "format version is 3, and this sparkdl reads up to 2": edited(version=3, model="new"),
    "does not describe a sparkdl model": edited(format="other"),
    "has no checksum": edited(sha256="/../../elsewhere".ljust(64, "0")),
    "json is a link that leads out": lambda folder: linked_out(folder / "model.json"),
    "safetensors is a link that leads out": lambda folder: linked_out(weights_in(folder)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_folder(saved, message):
    DAMAGE[message](saved)
    with pytest.raises(ValueError, match=f"^cannot load a model from .*{message}"):
        sparkdl.load(saved)


def test_links_to_the_folder_and_within_it_are_followed(saved):
    (saved / "model.json").rename(saved / "first.json")
    (saved / "model.json").symlink_to("first.json")
    saved.with_name("latest").symlink_to(saved)
    assert_holds(saved.with_name("latest"), linear())


def test_a_function_must_be_registered_before_it_is_loaded(tmp_path, monkeypatch):
    REGISTERED[0].model().save(tmp_path)
    monkeypatch.delitem(REGISTRY, "tests.wave")
    with pytest.raises(ValueError, match=r"'tests\.wave' is not registered: import the module"):
        sparkdl.load(tmp_path)
