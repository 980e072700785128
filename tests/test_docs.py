"""The code in the README and the manual runs, assertions included."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_page(page, tmp_path, monkeypatch, capsys):
    """A text block that follows a code block is what that code prints."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    blocks = r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    for code, shown in re.findall(blocks, page.read_text("utf-8"), flags=re.DOTALL):
        exec(code, namespace)
        assert capsys.readouterr().out == shown
    plt.close("all")
