"""Each file here has a list, `CASES`, for one family of layers. All of them meet every check."""

import importlib
import pkgutil

CASES = {
    f"{family.name}{i}": case
    for family in pkgutil.iter_modules(__path__)
    for i, case in enumerate(importlib.import_module(f"{__name__}.{family.name}").CASES)
}
