import errno
import json
import os
import random
import signal
import threading
import warnings

import pytest

from sparkdl._storage import Folder
from sparkdl.training.checkpoints import directory, format, journal, manager
from tests.checkpoints.run import Halt, at_step, contents, halt, outcome, saved_steps, train
from tests.checkpoints.run import train_until as until
from tests.checkpoints.test_resume import STEPS, watchful


def newest(folder, suffix):
    return max(folder.glob(f"step-*{suffix}"))


@pytest.mark.parametrize("suffix", [".json", ".safetensors"])
@pytest.mark.parametrize("damage", ["cut", "emptied", "flipped", "linked"])
def test_a_torn_checkpoint_is_skipped_with_a_warning(tmp_path, suffix, damage):
    folder, steps = tmp_path / "run", []
    until(12, checkpoint_dir=folder)
    path = newest(folder, suffix)
    data = path.read_bytes()
    if damage == "linked":
        path.symlink_to(path.rename(tmp_path / "outside"))
    else:
        flipped = data[:-30] + bytes([data[-30] ^ 1]) + data[-29:]
        path.write_bytes({"cut": data[:-9], "emptied": b"", "flipped": flipped}[damage])
    with pytest.warns(UserWarning, match="skipped the damaged checkpoint step-000000012"):
        resumed = train(checkpoint_dir=folder, on_step=steps.append)
    assert steps[0].step == 11
    assert outcome(*resumed) == outcome(*train())


@pytest.mark.parametrize("step", [5, 12])
def test_arrays_that_a_killed_run_never_committed_are_cleared(tmp_path, step):
    until(step, checkpoint_dir=tmp_path)
    (manifest := newest(tmp_path, ".json")).unlink()
    until(step + 1, checkpoint_dir=tmp_path)
    assert not manifest.with_suffix(".safetensors").exists()
    assert len(contents(tmp_path)) == 2 * len(saved_steps(tmp_path))


def test_a_page_of_history_may_be_larger_than_a_manifest(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_BYTES", 2000)
    monkeypatch.setattr(directory, "LARGEST_MANIFEST", 4000)
    settings = {"checkpoint_dir": tmp_path, "epochs": 20, "checkpoint_every": 1000}
    until(90, **settings)
    assert next(tmp_path.glob("history-*")).stat().st_size > 4000
    assert outcome(*train(**settings)) == outcome(*train(epochs=20))


@pytest.mark.filterwarnings("ignore:cannot write the checkpoint")
def test_a_checkpoint_too_large_to_resume_from_is_not_written(tmp_path, monkeypatch):
    until(5, checkpoint_dir=tmp_path)
    monkeypatch.setattr(directory, "LARGEST_MANIFEST", newest(tmp_path, ".json").stat().st_size)
    monkeypatch.setattr(manager, "PAUSES", ())
    with pytest.raises(OSError, match="earlier ones are intact: expected JSON of at most"):
        train(checkpoint_dir=tmp_path)
    assert saved_steps(tmp_path) == [5]


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    until(12, checkpoint_dir=tmp_path)
    newest(tmp_path, ".json").write_text('{"format": "sparkdl-checkpoint", "version": 3}')
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"format version is 3.*up to 2: upgrade"):
        train(checkpoint_dir=tmp_path)
    assert contents(tmp_path) == before


def test_a_users_own_files_are_left_alone(tmp_path):
    own = {"notes.txt": b"mine", "step-1.json": b"{}"}
    for name, data in own.items():
        (tmp_path / name).write_bytes(data)
    train(checkpoint_dir=tmp_path, checkpoint_every=1)
    assert own.items() <= contents(tmp_path).items()


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list) and key != "settings":
            yield from places(value[key])


@pytest.mark.parametrize("seed", range(2))
def test_fuzzed_files_resume_or_give_a_value_error(tmp_path, seed):
    """Half of the manifests get a right checksum again, so that the checks behind it are met."""
    settings = watchful() | {"epochs": 2, "checkpoint_dir": tmp_path, "checkpoint_every": 100}
    until(9, **settings)
    original, draw = contents(tmp_path), random.Random(seed)
    odd = [None, -1, 0, 2**70, 1.5, float("nan"), "", "../x", [], [[]], {}, {"a": 1}, True]
    faults = 0
    for _ in range(40):
        for path in tmp_path.iterdir():
            path.unlink()
        files = dict(original)
        name = draw.choice(sorted(files))
        if name.endswith("json"):
            header = json.loads(files[name])
            holder, key = draw.choice([*places(header["checkpoint"])][: draw.choice([40, 400])])
            holder[key] = draw.choice(odd)
            header["sha256"] = format.checksum(format.to_json(header["checkpoint"]))
            files[name] = format.to_json(header)
        if not name.endswith("json") or draw.random() < 0.2:
            at = draw.randrange(len(files[name]))
            files[name] = files[name][:at] + draw.randbytes(3) + files[name][at + 2 :]
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                train(**settings)
            except ValueError:
                faults += 1
        faults += len(caught)
    assert faults > 20


@pytest.mark.parametrize("place", ["file/below", "nonsense://x", "hdfs:/x", 7, ""])
def test_an_unwritable_place_fails_before_training(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="checkpoint_dir"):
        train(checkpoint_dir=place, on_step=pytest.fail)


def test_checkpoint_every_needs_a_folder():
    with pytest.raises(ValueError, match="checkpoint_every: expected a checkpoint_dir"):
        train(checkpoint_every=5)


@pytest.fixture
def full_after_step_10(tmp_path, monkeypatch):
    sync = os.fsync

    def sync_or_fail(descriptor):
        if 10 in saved_steps(tmp_path) and threading.current_thread() != threading.main_thread():
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_or_fail)
    monkeypatch.setattr(manager, "PAUSES", (0,))


@pytest.mark.filterwarnings("ignore:cannot write the checkpoint")
@pytest.mark.usefixtures("full_after_step_10")
def test_a_full_disk_keeps_the_earlier_checkpoints(tmp_path, monkeypatch):
    with pytest.raises(OSError, match=r"cannot write the checkpoint.*No space left"):
        train(checkpoint_dir=tmp_path)
    assert saved_steps(tmp_path) == [5, 10]
    assert len(contents(tmp_path)) == 4
    monkeypatch.undo()
    assert outcome(*train(checkpoint_dir=tmp_path)) == outcome(*train())


@pytest.mark.usefixtures("full_after_step_10")
def test_a_full_disk_does_not_hide_the_callers_exception(tmp_path):
    with pytest.warns(UserWarning, match="No space left"), pytest.raises(Halt):
        train(checkpoint_dir=tmp_path, on_step=at_step(12, halt))


@pytest.mark.usefixtures("full_after_step_10")
def test_sigterm_says_that_its_checkpoint_could_not_be_written(tmp_path):
    earlier = signal.signal(signal.SIGTERM, lambda *_: halt())
    terminate = at_step(12, lambda: signal.raise_signal(signal.SIGTERM))
    try:
        with pytest.warns(UserWarning, match="step 12.*No space.*SIGTERM"), pytest.raises(Halt):
            train(checkpoint_dir=tmp_path, on_step=terminate)
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_training_runs_ahead_of_a_slow_disk_and_skips_no_checkpoint(tmp_path, monkeypatch):
    write, written, released = Folder.write, [], threading.Event()

    def slow(self, name, data):
        if name.endswith(".json"):
            assert released.wait(60)
            written.append(int(name.split("-")[1]))
        write(self, name, data)

    monkeypatch.setattr(Folder, "write", slow)
    train(checkpoint_dir=tmp_path, checkpoint_every=3, on_step=at_step(5, released.set))
    assert written == [*range(3, STEPS, 3), STEPS]
