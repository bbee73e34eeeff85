"""Sphinx's settings for the manual, which scripts/check-docs builds."""

import re
from pathlib import Path

import simstat

README = Path(__file__).parents[1] / "README.md"

project = "simstat"
author = "The simstat developers"
copyright = "2027, the simstat developers"
release = simstat.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
nitpicky = True
myst_heading_anchors = 3
# Quotation marks and dashes in arguments' values must stay as they are typed.
smartquotes = False

add_module_names = False
autodoc_mock_imports = ["rpy2"]
autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"simstat {release}"
html_copy_source = False
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]


def open_with_readme(app, name, source):
    """The front page is the README, with its links taken from this folder, then the navigation."""
    if name == "index":
        text = re.sub(r"\]\((?!https?:|#)", "](../", README.read_text(encoding="utf-8"))
        text = text.replace("](../docs/", "](").replace("](../CHANGELOG.md", "](changelog.md")
        source[0] = f"{text}\n{source[0]}"


def setup(app):
    app.connect("source-read", open_with_readme)
