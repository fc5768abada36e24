"""The examples in the manual."""

import re
import shutil

from conftest import CRATE


def test_the_examples_run(tmp_path, monkeypatch):
    shutil.copytree(CRATE / "examples/data", tmp_path / "examples/data")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (CRATE / "docs/python.md").read_text("utf-8"), re.DOTALL)
    assert len(examples) == 3
    exec("\n".join(examples), {})
