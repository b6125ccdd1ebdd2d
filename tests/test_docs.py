"""Every ```python block of the README and the docs runs. Fence one ```python no-run to skip it."""

import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

import torchfa
from torchfa.priors import registry

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
MOST_WARMUP, MOST_DRAWS = 200, 50


def blocks(text):
    """Each block's code, padded so that a traceback gives the line numbers of the page."""
    return [
        "\n" * text.count("\n", 0, found.start(2)) + textwrap.dedent(found[2])
        for found in BLOCK.finditer(text)
    ]


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if blocks(page.read_text(encoding="utf-8"))
]


@pytest.fixture
def short_runs(monkeypatch):
    set_up = torchfa.Sampler.__init__

    def shortened(self, data, prior="cusp", *, warmup=None, draws=MOST_DRAWS, **settings):
        warmup = registry.resolve_prior(prior).default_warmup if warmup is None else warmup
        lengths = {"warmup": min(warmup, MOST_WARMUP), "draws": min(draws, MOST_DRAWS)}
        set_up(self, data, prior, **lengths, **settings)

    monkeypatch.setattr(torchfa.Sampler, "__init__", shortened)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_code_on_the_page_runs(page, short_runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        registry, "_registered", dict(registry._registered)
    )  # a page may register one
    script = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", script)  # dataclasses look their module up
    for code in blocks(page.read_text(encoding="utf-8")):
        exec(compile(code, page, "exec"), vars(script))


def test_only_plain_python_blocks_are_run():
    text = "```sh\nls\n```\n```python no-run\nwait()\n```\n- A list\n  ```python\n  x = 1\n  ```\n"
    assert blocks(text) == ["\n" * 8 + "x = 1\n"]
    assert ROOT / "README.md" in PAGES
