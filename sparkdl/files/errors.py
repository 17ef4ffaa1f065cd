"""Faults of a source that name a configuration's key, which a caller may spell its own way."""


class ColumnError(ValueError):
    """No one column answers to the name that `key` gave."""

    def __init__(self, key: str, reason: str, location: str | None = None) -> None:
        super().__init__(key, reason, location)
        self.key, self.reason, self.location = key, reason, location

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.location, self.key, self.reason)))


class SettingNeeded(ValueError):
    """The files do not say enough. `setting` is a key, and the values that it takes."""

    def __init__(self, reason: str, setting: str) -> None:
        super().__init__(reason, setting)
        self.reason, self.setting = reason, setting

    def __str__(self) -> str:
        return f"{self.reason}; set {self.setting}"


class BadRow(ValueError):
    """A row that could be skipped."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f'{self.reason} To pass over such rows, set training.handle_invalid = "skip".'
