"""What a location is: a path on this machine, or a URI."""

import os
import re

Location = str | os.PathLike[str]

# One slash is enough, as in Hadoop's dbfs:/team/run. One letter is a drive on Windows.
_SCHEME = re.compile(r"([a-zA-Z][\w+.-]+):/")


def scheme_of(location: str) -> str | None:
    """None for a path."""
    found = _SCHEME.match(location)
    return found[1].lower() if found else None


def is_uri(location: str) -> bool:
    return scheme_of(location) is not None


def absolute(location: str) -> str:
    return location if is_uri(location) else os.path.abspath(os.path.expanduser(location))


def within(folder: str, name: str) -> str:
    if not is_uri(folder):
        return os.path.join(folder, name)
    base, mark, options = folder.partition("?")
    return f"{base.rstrip('/')}/{name}{mark}{options}"


def folder_and_name(location: str) -> tuple[str, str]:
    if not is_uri(location):
        return os.path.split(absolute(location))
    base, mark, options = location.partition("?")
    folder, slash, name = base.rpartition("/")
    return folder + slash + mark + options, name
