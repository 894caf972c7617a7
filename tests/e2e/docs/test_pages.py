"""What can be checked of the manual without running its commands."""

import re
import runpy
import subprocess
import sys
import tomllib

import pytest

from playhead_proxy.cli import playhead as cli
from playhead_proxy.config import settings
from playhead_proxy.evals import suite
from tests.harness.manual import PAGES, ROOT, anchor, blocks, commands, sections

NOT_FOLLOWED = {
    "tutorial": "has a test of its own, which also saves its files",
    "guides/staging#containers": "needs Docker; `make test-deploy` builds the same image with buildah",
    "internals/methods#the-judge": "needs Ollama",
}
OUTSIDE_THE_SITE = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("*/README.md"))]
EVERY_PAGE = sorted({*PAGES.values(), *OUTSIDE_THE_SITE})
each_page = pytest.mark.parametrize("page", EVERY_PAGE, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def quoted(page):
    return re.findall(r"`([^`\n]+)`", prose(page))


def test_the_site_builds_without_a_warning(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert (tmp_path / "tutorial/index.html").exists()


def test_the_reference_is_what_the_code_gives():
    pages = runpy.run_path(ROOT / "scripts/write_reference.py")["pages"]()
    assert len(pages) == 2
    for page, text in pages.items():
        assert page.read_text() == text, f"{page.name} is stale. Run `make reference`."


@each_page
def test_every_link_leads_somewhere_on_github(page):
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, place = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not place or place in map(anchor, re.findall(r"(?m)^#+ (.*)", prose(target))), link


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w/-]+)\.md\)", PAGES["README"].read_text()))
    assert listed == PAGES.keys() - {"README"}


@each_page
def test_every_command_flag_and_make_target_that_is_named_exists(page):
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    for text in (*commands(page.read_text()), *quoted(page)):
        if found := re.match(r"make ([a-z-]+)", text):
            assert found[1] in targets, text
        elif found := re.match(r"playhead ([a-z]+)( .*?)?(?: -- |$)", text):
            assert found[1] in cli.commands or found[1] == "fixture", text
            options = cli.commands[found[1]].params if found[1] in cli.commands else ()
            known = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
            assert set(re.findall(r"(?<=[ \[])--[a-z-]+", found[2] or "")) <= {*known, "--help"}, text


@pytest.mark.parametrize("name", PAGES)
def test_every_section_with_commands_has_a_reader(name):
    tests = [*ROOT.glob("tests/e2e/docs/test_*.py"), *ROOT.glob("tests/external/frameworks/test_*.py")]
    followed = {each for test in tests for each in re.findall(r'Reader\(\s*[\w.]+, "([\w/#-]+)"', test.read_text())}
    for section, text in sections(PAGES[name]).items():
        if commands(text):
            assert {name, f"{name}#{section}"} & {*followed, *NOT_FOLLOWED}, section


@each_page
def test_every_toml_example_loads(page, tmp_path):
    (tmp_path / "filled.json").write_text("{}")
    (tmp_path / "advice.jsonl").write_text('{"output": "So.", "verdict": "pass"}')
    for text in blocks(page, "toml"):
        (file := tmp_path / "example.toml").write_text(text)
        is_suite = tomllib.loads(text).keys() & {"case", "judge"}
        assert (suite.load if is_suite else settings.load)(file)
