"""The manual's examples run as a newcomer would paste them, and its links resolve."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from committee.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These install, test or measure; they are not examples of use.
SKIPPED_COMMANDS = re.compile(r"pip install |python3 dev\.py |\.uv/bin/uv |(python )?benchmarks/")
EXTRAS = {"clusters.md": "distributed", "onnx.md": "onnx"}


def text_of(page):
    return page.read_text(encoding="utf-8")


def steps_of(page):
    """Yield the page's Python blocks, and its shell commands one line at a time."""
    for language, code in BLOCK.findall(text_of(page)):
        if language == "python":
            yield code
        elif language in ("sh", ""):
            lines = code.replace("\\\n", " ").splitlines()
            commands = [line for line in lines if line and not SKIPPED_COMMANDS.match(line)]
            yield from filter(None, (shlex.split(line, comments=True) for line in commands))


@pytest.mark.parametrize("page", [p for p in PAGES if any(steps_of(p))], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    if page.name in EXTRAS:
        pytest.importorskip(EXTRAS[page.name])
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for step in steps_of(page):
        match step:
            case str():
                exec(compile(step, page.name, "exec"), names)
            case ["committee", *arguments]:
                assert main(arguments) == 0, step
            case ["python3", script]:
                runpy.run_path(script, run_name="__main__")
            case _:
                pytest.fail(f"No test runs {step}.")


def anchors_of(page):
    titles = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", text_of(page)))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page))
    ):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of(PAGES[0])] == []


def test_the_api_reference_is_current():
    pytest.importorskip("onnx")
    is_current = runpy.run_path(ROOT / "docs/make_api.py")["page"]() == text_of(
        ROOT / "docs/api.md"
    )
    assert is_current, "Run: python docs/make_api.py"
