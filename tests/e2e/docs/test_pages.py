"""What can be checked of the manual without running it."""

import re
import tomllib

import pytest

from playhead_proxy.cli import playhead as cli
from playhead_proxy.config import settings
from playhead_proxy.evals import suite
from tests.harness.manual import PAGES, ROOT, blocks, commands

NOT_FOLLOWED = {
    "deploy": "needs Docker; `make test-deploy` builds the same image with buildah",
    "examples": "is `make mutation`",
    "judge": "needs Ollama",
}
each_page = pytest.mark.parametrize("page", PAGES.values(), ids=list(PAGES))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+)\.md\)", PAGES["README"].read_text()))
    assert listed == PAGES.keys() - {"README"}


@each_page
def test_every_command_flag_and_make_target_that_is_named_exists(page):
    targets = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    for text in (*commands(page), *re.findall(r"`([^`\n]+)`", prose(page))):
        if found := re.match(r"make ([a-z-]+)", text):
            assert found[1] in targets, text
        elif found := re.match(r"playhead ([a-z]+)( .*?)?(?: -- |$)", text):
            assert found[1] in cli.commands or found[1] == "fixture", text
            options = cli.commands[found[1]].params if found[1] in cli.commands else ()
            known = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
            assert set(re.findall(r"(?<=[ \[])--[a-z-]+", found[2] or "")) <= {*known, "--help"}, text


@each_page
def test_every_page_with_commands_has_a_reader(page):
    tests = [*ROOT.glob("tests/e2e/docs/test_*.py"), *ROOT.glob("tests/external/frameworks/test_*.py")]
    followed = {name for test in tests for name in re.findall(r'Reader\([\w.]+, "([\w-]+)"', test.read_text())}
    assert (page.stem in followed) + (page.stem in NOT_FOLLOWED) == bool(commands(page))


@each_page
def test_every_toml_example_loads(page, tmp_path):
    (tmp_path / "filled.json").write_text("{}")
    (tmp_path / "advice.jsonl").write_text('{"output": "So.", "verdict": "pass"}')
    for text in blocks(page, "toml"):
        (file := tmp_path / "example.toml").write_text(text)
        is_suite = tomllib.loads(text).keys() & {"case", "judge"}
        assert (suite.load if is_suite else settings.load)(file)
