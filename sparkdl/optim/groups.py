"""Settings for some of a model's parameters."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase

from sparkdl._checks import instance, nearest, number, refuse
from sparkdl.optim.description import Description


@dataclass(frozen=True)
class Group(Description):
    """The parameters whose `state_dict` name matches the glob `pattern`. Their learning rate is the
    optimizer's times `lr_scale`, and their `weight_decay`, if it is given, replaces its own."""

    pattern: str
    _: KW_ONLY
    lr_scale: float = 1.0
    weight_decay: float | None = None

    def __post_init__(self) -> None:
        self._check("pattern", instance, str, 'a glob such as "*.bias"')
        self._check("lr_scale", number, 0)
        if self.weight_decay is not None:
            self._check("weight_decay", number, 0)


def listed_groups(name: str, value: object) -> tuple[Group, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(x, Group) for x in value):
        refuse(name, "a list of optim.Group", value)
    return tuple(value)


def group_of(groups: Sequence[Group], names: Collection[str]) -> Group | None:
    """The first that matches any of one parameter's names."""
    return next((x for x in groups if any(fnmatchcase(name, x.pattern) for name in names)), None)


def require_matches(groups: Sequence[Group], names: Collection[str]) -> None:
    for group in groups:
        if not group_of([group], names):
            layer = group_of([Group(f"{group.pattern}.*")], names)
            hint = f"; did you mean {layer.pattern!r}?" if layer else nearest(group.pattern, names)
            raise ValueError(
                f"Group: expected a pattern that matches a name of the model's state_dict, such as "
                f"{next(iter(names))!r}, got {group.pattern!r}{hint}"
            )
