"""The manual's `bash` and `python` blocks run. Those that need a cluster are marked `sh`."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(bash|python)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    """A page's commands run in order in an empty folder, and then its Python as one program."""
    commands, program = (
        "".join(c for kind, c in blocks(page) if kind == k) for k in ("bash", "python")
    )
    script = f"{commands}python -c {shlex.quote(program)}"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euc", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_options_reference_is_current():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/options"], text=True)
    assert (ROOT / "docs/options.md").read_text() == printed, "scripts/options > docs/options.md"


def test_the_architecture_page_quotes_the_example_as_it_is():
    quoted = re.search(r"def spread.*?(?=```)", (ROOT / "docs/architecture.md").read_text(), re.S)
    assert quoted[0] in (ROOT / "examples/pagerank.py").read_text()
