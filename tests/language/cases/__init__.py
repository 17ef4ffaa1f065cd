"""Each file here has a dict, `CASES`, for one family of the language. All meet every check."""

import importlib
import pkgutil

CASES = {
    f"{family.name}.{name}": case
    for family in pkgutil.iter_modules(__path__)
    for name, case in importlib.import_module(f"{__name__}.{family.name}").CASES.items()
}
