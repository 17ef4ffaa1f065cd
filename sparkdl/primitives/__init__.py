"""Each operation's types, and its kernel calls. One file to a family."""

import importlib
import pkgutil

# A primitive enters the catalogue when its class is made, and a saved model may name any.
for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
