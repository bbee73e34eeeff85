"""Run the manual's examples, and rewrite the output and the pictures that follow them."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[1]
PAGES = ("README.md", "docs/guide.md", "docs/designs.md")
EXAMPLE = re.compile(
    r"(?P<block>^```python\n(?P<code>.*?)^```\n)"
    r"(?P<output>\n```text\n.*?^```\n)?"
    r"(?P<picture>\n!\[[^]]*\]\((?P<file>[^)]+)\))?",
    re.DOTALL | re.MULTILINE,
)


def refresh(page: Path) -> None:
    scope = {"__name__": "example"}

    def run(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example["code"], scope)
        if example["picture"]:
            plt.gcf().set_size_inches(6.4, 3.6)
            plt.savefig(page.parent / example["file"], dpi=110, bbox_inches="tight")
        plt.close("all")
        text = re.sub(r" +\n", "\n", printed.getvalue())
        output = f"\n```text\n{text}```\n" if example["output"] else ""
        return example["block"] + output + (example["picture"] or "")

    page.write_text(EXAMPLE.sub(run, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in PAGES:
            refresh(ROOT / name)
