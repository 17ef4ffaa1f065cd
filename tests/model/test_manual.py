import re
from unittest import mock

import pytest

from sparkdl.graph.primitive import PRIMITIVES
from sparkdl.primitives.registered import REGISTRY
from tests.conftest import ROOT


@pytest.mark.parametrize("page", ["networks", "bigdl", "adding-a-layer"])
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    with mock.patch.dict(PRIMITIVES), mock.patch.dict(REGISTRY):
        exec("\n".join(examples), {"__name__": __name__})
