"""The Python examples in the README and the docs run, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


# The examples in r.md need rpy2, and are run with the R tests.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") and p.name != "r.md"], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "example"})
    plt.close("all")
    printed = capsys.readouterr().out
    for shown in blocks(page, "text") if page.name == "README.md" else ():
        assert shown in printed


def test_the_wage_analysis_ends_in_a_compiled_table_and_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = ROOT / "examples" / "wages.py"
    found = runpy.run_path(script)
    plt.close("all")
    assert Path("wages.pdf").read_bytes().startswith(b"%PDF")
    log = Path("wages.log").read_text(errors="replace")
    assert "figure.pdf" in log and "Overfull" not in log
    rows = Path("table.tex").read_text().splitlines()
    [education] = [row for row in rows if row.startswith("education")]
    fits = found["ols"], found["straight"].get_margeff(), found["curved"].get_margeff()
    expected = [f"{each['education']:.1f}" for fit in fits for each in (fit.params, fit.bse)]
    assert re.findall(r"\d+\.\d", education) == expected
    assert "Observations & 28,155 & 28,155 & 28,155" in "\n".join(rows)
    for shown in blocks(ROOT / "docs" / "examples.md", "python")[:3]:
        assert shown in script.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
