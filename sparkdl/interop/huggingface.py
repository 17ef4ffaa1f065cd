"""A model of `zoo.pretrained` as a folder of transformers or of sentence-transformers."""

import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from sparkdl._storage import Folder
from sparkdl.graph import Array
from sparkdl.model import Model, state_of
from sparkdl.model.adapters import merged_state_dict
from sparkdl.model.encoding import PROBLEM_TYPES
from sparkdl.model.state import Description

_WEIGHTS, _CONFIG = "model.safetensors", "config.json"
_OWN_FILE = re.compile(
    r"(\d+_(Pooling|Dense|Normalize)/)?(config\.json|model\.safetensors)|(modules|tokenizer|"
    r"(tokenizer|preprocessor|sentence_bert)_config|config_sentence_transformers)\.json"
)


def write(model: Model, folder: Path) -> None:
    """The files must change together, so a new folder is written, and takes this one's place."""
    description = state_of(model).description
    if description.origin is None:
        raise ValueError(
            "expected a whole transformer from zoo.pretrained, or what lora made of one. Others "
            "go out through to_onnx or to_torch"
        )
    _refuse_foreign(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    beside = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    new, earlier = beside / "new", beside / "earlier"
    try:
        for name, data in _files(description, merged_state_dict(model)):
            if not _OWN_FILE.fullmatch(name):  # the names may come from a saved model
                raise ValueError(f"the model names a file that no checkpoint has, {name!r}")
            Folder((new / name).parent).write((new / name).name, data)
        if folder.exists():
            os.rename(folder, earlier)
        os.rename(new, folder)
    finally:
        if earlier.exists() and not folder.exists():
            os.rename(earlier, folder)
        shutil.rmtree(beside, ignore_errors=True)


def _refuse_foreign(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError("it is a file")
    if folder == Path.cwd():
        raise ValueError("it is the working directory, which would be replaced: name one within it")
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder).as_posix()
        if not (file.is_dir() or _OWN_FILE.fullmatch(name)):
            raise ValueError(f"it holds {name}, which would be lost: move it, or name a new folder")


def _files(description: Description, arrays: dict[str, Array]) -> Iterator[tuple[str, bytes]]:
    assert description.origin
    for name, text in description.origin.files:
        document = _config(text, description) if name == _CONFIG else json.loads(text)
        yield name, json.dumps(document, indent=2).encode() + b"\n"
    if description.tokenizer:
        yield "tokenizer.json", description.tokenizer.json.encode()
    homes, files = dict(description.origin.homes), defaultdict[str, dict[str, Array]](dict)
    for name, array in arrays.items():
        path, _, role = name.rpartition(".")
        file, stored = (f"{homes[path]}/", f"linear.{role}") if path in homes else ("", name)
        files[file + _WEIGHTS][stored] = array.astype(np.float32, copy=False)
    for name, held in files.items():
        yield name, safetensors.numpy.save(held, {"format": "pt"})


def _config(text: str, description: Description) -> object:
    """The weights may have been stored in half precision, and the classes named since. A pipeline
    needs the task to choose between a softmax, a sigmoid and neither."""
    config = json.loads(text)
    config |= {key: "float32" for key in ("dtype", "torch_dtype") if key in config}
    labels, names, target = config.get("id2label", {}), description.class_names, description.target
    if labels and target and not (names and target.task == "regression"):  # as in distillation
        one_logit = target.task == "classes" and len(labels) == 1
        config["problem_type"] = PROBLEM_TYPES["binary" if one_logit else target.task]
        names = names or (target.names if len(target.names) == len(labels) > 1 else None)
    if names and len(names) <= len(labels):
        labels |= {str(i): name for i, name in enumerate(names)}
        config["label2id"] = {name: int(i) for i, name in labels.items()}
    return config
