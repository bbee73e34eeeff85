import re
from pathlib import Path

import simstat

ROOT = Path(__file__).parents[1]


def test_python_and_r_have_the_same_version():
    description = (ROOT / "r-package" / "DESCRIPTION").read_text(encoding="utf-8")
    assert re.findall(r"^Version: (.*)$", description, re.MULTILINE) == [simstat.__version__]
