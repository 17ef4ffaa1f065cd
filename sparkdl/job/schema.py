"""The tables and keys that a job's configuration may have, and what is said of a wrong one."""

import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationError

import sparkdl
from sparkdl import _checks
from sparkdl.files.columns import ColumnSpec
from sparkdl.files.formats import FORMATS
from sparkdl.files.spec import CsvOptions

# The arguments of `fit` that the job fills in from its other tables, or itself.
_SUPPLIED = {"model", "data", "validation", "features", "label", "weight", "optimizer"}
_CALLBACKS = {"on_step", "on_epoch"}
# The arguments of `fit` that are objects, and the public classes that their tables describe.
_SUBTABLES: dict[str, type] = {
    "early_stopping": sparkdl.EarlyStopping,
    "cluster": sparkdl.Cluster,
    "augment": sparkdl.Augment,
}


class _Section(pydantic.BaseModel, strict=True, extra="forbid", frozen=True):
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in self if key in self.model_fields_set}


def _expecting(allowed: str) -> pydantic.WrapValidator:
    """Puts the faults that Pydantic finds in a value into the words of our other messages."""

    def check(value: object, validate: Callable[[object], object]) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"expected {allowed}, got {reprlib.repr(value)}") from None

    return pydantic.WrapValidator(check)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("blank")
    return text


def _one_or_more(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list) and value else (value,)


def _any_number(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list) else (value,)


def _no_share(value: object) -> object:
    if isinstance(value, float):
        raise ValueError("expected a path; a share goes in validation_fraction")
    return value


def _parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _table_of(keys: Iterable[str], **kinds: Any) -> type[_Section]:
    fields: dict[str, Any] = {key: (kinds.get(key, Any), None) for key in keys}
    return pydantic.create_model("Arguments", __base__=_Section, **fields)


def _object(kind: type) -> PlainValidator:
    """For a table of the arguments of a class, which checks their values itself."""
    table = _table_of(_parameters(kind))
    return PlainValidator(lambda value: kind(**table.model_validate(value).given()))


Text = Annotated[str, AfterValidator(_not_blank), _expecting("some text in quotes")]
Names = Annotated[tuple[Text, ...], BeforeValidator(_one_or_more)]
Flag = Annotated[bool, _expecting("true or false")]
Share = Annotated[float, Field(gt=0, lt=1), _expecting("a number above 0 and below 1")]
AnyNames = Annotated[tuple[Text, ...], BeforeValidator(_any_number)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), _expecting("a number of at least 0")]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _expecting("a number above 0")]
Seed = Annotated[int, Field(ge=0, lt=2**31), _expecting(f"an integer from 0 to {2**31 - 1}")]


class DataSection(_Section, frozen=True):
    train: Text | None = None
    validation: Annotated[Text | None, BeforeValidator(_no_share)] = None
    validation_fraction: Share | None = None
    validation_seed: Seed = 0
    features: Annotated[tuple[Names, ...], BeforeValidator(_one_or_more)] = (("features",),)
    label: Annotated[tuple[Text, ...], BeforeValidator(_any_number)] = ("label",)
    weight: Text | None = None
    label_as_text: Flag = False
    format: pydantic.SkipValidation[str | None] = None  # `_check` lists the choices
    types_from: pydantic.SkipValidation[str | None] = None
    csv: Annotated[CsvOptions, _object(CsvOptions)] = CsvOptions()

    @property
    def columns(self) -> ColumnSpec:
        return ColumnSpec(self.features, self.label, self.weight)

    @pydantic.model_validator(mode="after")
    def _check(self) -> "DataSection":
        if self.validation and self.validation_fraction:
            raise ValueError("has both validation and validation_fraction; keep one")
        if self.format is not None:
            _checks.choice("format", self.format, FORMATS)
        if self.types_from is not None:
            _checks.choice("types_from", self.types_from, ("all rows", "first rows"))
        return self


class ModelSection(_Section, frozen=True):
    network: Text
    arguments: Annotated[dict[str, Any], _expecting("a table")] = Field(default_factory=dict)
    input_shape: Any = None
    dtype: Any = None
    seed: Any = 0


class RecommenderSection(_Section, frozen=True):
    """What is None takes the estimator's default."""

    user: Text = "user"
    item: Text = "item"
    rating: Text | None = None
    user_features: AnyNames = ()
    item_features: AnyNames = ()
    items: Text | None = None
    k: Annotated[int, Field(ge=1, lt=2**31), _expecting("an integer of at least 1")] = 10
    exclude_seen: Flag = True
    rank: Annotated[int, Field(ge=2, le=4096), _expecting("an integer from 2 to 4096")] | None = (
        None
    )
    alpha: Amount | None = None
    temperature: Positive | None = None
    lr: Positive | None = None
    weight_decay: Amount | None = None


class OutputSection(_Section, frozen=True):
    dir: Text
    mlflow: Text | None = None
    escape_formulas: Flag = True
    layer: Text | None = None
    probabilities: Flag = False
    plain_numbers: Flag = False


_TrainingSection = _table_of(
    (name for name in _parameters(sparkdl.fit) if name not in _SUPPLIED | _CALLBACKS),
    checkpoint_dir=Text,
    **{key: Annotated[Any, _object(kind)] for key, kind in _SUBTABLES.items()},
)


class Sections(_Section, frozen=True):
    data: DataSection
    model: ModelSection
    optimizer: dict[str, Any] | None = None
    training: Annotated[
        _Section, PlainValidator(lambda table: _TrainingSection.model_validate(table))
    ]
    output: OutputSection
    recommender: RecommenderSection | None = None


def known_keys() -> dict[str, list[str]]:
    """Each table's keys. Those of [optimizer] depend on its name, and are checked with it."""
    return {
        "data": [*DataSection.model_fields],
        "model": [*ModelSection.model_fields],
        "optimizer": ["name", "lr"],
        "training": [*_TrainingSection.model_fields],
        "output": [*OutputSection.model_fields],
        "recommender": [*RecommenderSection.model_fields],
    }


def validate(document: dict[str, Any]) -> Sections:
    if "recommender" in document:
        _refuse_what_a_recommender_chooses(document)
        document = document | {"model": {"network": "recommender"}}
    try:
        return Sections.model_validate(
            {"data": {}, "model": {}, "training": {}, "output": {}} | document
        )
    except ValidationError as error:
        # A misspelt key comes first, since it is why another is missing.
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise ValueError(_explained(fault)) from None


def _refuse_what_a_recommender_chooses(document: dict[str, Any]) -> None:
    given = {f"[{table}]" for table in document} | {
        f"{name}.{key}" for name, keys in document.items() if isinstance(keys, dict) for key in keys
    }
    chosen = ["[model]", "[optimizer]", "data.features", "data.label", "data.weight"]
    chosen += ["training.loss", "training.loss_weights", "training.augment", "output.layer"]
    for name in filter(given.__contains__, chosen):
        raise ValueError(f"{name} does not go with [recommender], which has keys of its own")


def _explained(fault: Mapping[str, Any]) -> str:
    *path, name = (part for part in fault["loc"] if isinstance(part, str))
    key, tables = ".".join([*path, name]), known_keys()
    keys = {"": [*tables], **tables, "data.csv": _parameters(CsvOptions)}
    keys |= {f"training.{table}": _parameters(kind) for table, kind in _SUBTABLES.items()}
    if fault["type"] == "extra_forbidden":
        known = keys[".".join(path)]
        homes = [table for table, names in tables.items() if name in names]
        hint = f"; it belongs in [{homes[0]}]" if homes else _checks.nearest(name, known)
        return f"unknown key {key!r}{hint}\nExpected: {', '.join(known)}"
    if fault["type"] == "missing":
        return f"{key} is missing"
    if fault["type"] == "value_error":
        return (f"[{key}] " if key in keys else f"{key}: ") + str(fault["ctx"]["error"])
    return f"{key}: expected a table, [{key}], got {reprlib.repr(fault['input'])}"
