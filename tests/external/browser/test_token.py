from contextlib import ExitStack
from queue import Queue

import pytest
from playwright.sync_api import expect

from playhead_proxy.cli import ui
from tests.unit.server.viewer import samples


@pytest.fixture(autouse=True)
def stored(playhead):
    samples.put(playhead.store, samples.run("good"), samples.trade())


def test_a_stranger_is_told_where_the_token_is(viewer, page):
    page.goto(f"{viewer.url}#/runs/good")
    expect(page.get_by_role("alert")).to_contain_text("needs its token")


def test_reloads_new_tabs_and_links_without_the_token_or_with_an_old_one_work(viewer, page, browser):
    page.goto(f"{viewer.link}#/runs/good/timeline/2")
    page.reload()
    expect(page.get_by_role("option")).to_have_count(5)
    for address in (page.url, f"{viewer.url}#/runs/good", f"{viewer.url}?token=old#/runs/good"):
        (tab := page.context.new_page()).goto(address)
        expect(tab.get_by_role("option")).to_have_count(5)
    assert page.context.cookies() == []
    with browser.new_context() as elsewhere:
        (tab := elsewhere.new_page()).goto(page.url)
        expect(tab.get_by_role("option")).to_have_count(5)


def test_the_file_that_a_browser_is_given_leads_to_the_run(viewer, page, monkeypatch):
    opened = Queue()
    monkeypatch.setenv("BROWSER", "unused")
    monkeypatch.setattr("webbrowser.open", opened.put)
    with ExitStack() as resources:
        ui._open_browser(f"{viewer.link}#/runs/good", resources)
        page.goto(opened.get())
        expect(page.get_by_role("option")).to_have_count(5)
