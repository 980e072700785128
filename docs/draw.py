"""Redraw the pictures of the tutorial from its code: ``python docs/draw.py``.

The figures that a code block opens go, in order, to the images that follow it.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent

if __name__ == "__main__":
    namespace = {}
    for section in (DOCS / "tutorial.md").read_text("utf-8").split("```python\n")[1:]:
        code, text = section.split("```", 1)
        exec(code, namespace)
        images = re.findall(r"\]\((tutorial/.*\.png)\)", text)
        for number, image in zip(plt.get_fignums(), images, strict=True):
            plt.figure(number).savefig(DOCS / image, dpi=90)
        plt.close("all")
