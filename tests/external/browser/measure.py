"""Times the viewer in Chromium on 10,000 runs, two of them with 5,000 steps. Prints the table in the manual.

python -m tests.external.browser.measure
"""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Page

from playhead_proxy.model import Pins, Recording, Step
from tests.external.browser.chromium import launched
from tests.unit.server.viewer import samples
from tests.unit.store.samples import Prose

RUNS, STEPS, TURNS, ROUNDS = 10_000, 5_000, 25, 3

# Does something, and counts the milliseconds until a frame in which the selector's elements hold the text.
UNTIL = """async ([action, value, selector, text]) => {
  const began = action === "load" ? 0 : performance.now();
  if (action === "go") location.hash = value;
  if (action === "key") document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: value, bubbles: true}));
  const isShown = () => [...document.querySelectorAll(selector)].some((each) => each.textContent.includes(text));
  do await new Promise(requestAnimationFrame); while (!isShown());
  return performance.now() - began;
}"""
SLOWEST_FRAME = """async () => {
  const list = document.querySelector(".virtual");
  let slowest = 0, before = await new Promise(requestAnimationFrame);
  for (let frame = 0; frame < 120; frame++) {
    list.scrollTop += 300;
    const now = await new Promise(requestAnimationFrame);
    [slowest, before] = [Math.max(slowest, now - before), now];
  }
  return slowest;
}"""


def long_run(last_word: str) -> list[Step]:
    """Model calls and HTTP calls in turn. Each conversation grows by 1 kB a call, for `TURNS` calls."""
    prose, steps, history = Prose(), [], []
    for number in range(1, STEPS, 2):
        history = [*history[: 2 * (number // 2 % TURNS)], {"role": "user", "content": prose(500)}]
        answer = {"role": "assistant", "content": prose(500)}
        steps += [samples.chat(number, history, answer), samples.http(number + 1, f"/items/{number + 1}")]
        history.append(answer)
    return [*steps[:-1], samples.http(STEPS, f"/items/{STEPS}", reply=last_word.encode())]


def fill(store: Path) -> None:
    pins = {"command": ["python", "agent.py"], "packages": [f"package-{number}==1.0" for number in range(100)]}
    short = (
        samples.run(f"{n:016x}", f"ticket-{n}", after=n - RUNS, pins=Pins.from_stored(pins)) for n in range(RUNS - 2)
    )
    samples.put_all(store, (Recording(run, samples.trade()) for run in short))
    samples.put(store, left := samples.run("left", "long", pins=Pins.from_stored(pins)), long_run("before"))
    samples.put(store, replace(left, id="right"), long_run("after"))


def timings(page: Page, url: str) -> Iterator[tuple[str, float]]:
    def until(action: str, value: str, selector: str, text: str) -> float:
        return page.evaluate(UNTIL, [action, value, selector, text])

    page.goto(url, wait_until="commit")
    yield "load the list of runs", until("load", "", ".row", "ticket-")
    yield "find a run by name", until("go", "#/?q=ticket-4711", ".row", "ticket-4711")
    yield "search inside every run for an absent text", until("go", "#/?q=absent", ".empty", "No run matches")
    until("go", "#/", ".row", "long")
    yield "slowest frame while scrolling the runs", page.evaluate(SLOWEST_FRAME)
    yield "open a 5,000-step run", until("go", "#/runs/left", ".step", "It decided")
    yield "slowest frame while scrolling the steps", page.evaluate(SLOWEST_FRAME)
    yield "jump to step 4,999", until("go", "#/runs/left/timeline/4999", ".step .facts", "1 h 23 m")
    yield "`j` to the next step", until("key", "j", ".step .part", "before")
    yield "open the conversation at its start", until("go", "#/runs/left/conversation", ".passage", "items/2")
    yield "open the conversation at its end", until("go", "#/runs/left/conversation/5000", ".passage", "items/5000")
    yield "diff two 5,000-step runs", until("go", "#/diff/left/right", ".pair", "after")


def main() -> None:
    taken = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, launched() as browser:
        fill(Path(folder))
        command = [sys.executable, "-m", "playhead_proxy", "ui", "--store", folder, "--listen", "127.0.0.1:0"]
        for _ in range(ROUNDS):
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, browser.new_page() as page:
                try:
                    for name, milliseconds in timings(page, server.stdout.readline().strip()):
                        taken[name].append(milliseconds)
                finally:
                    server.terminate()
    print("| action | median | slowest |\n| --- | --- | --- |")
    for name, times in taken.items():
        print(f"| {name} | {statistics.median(times):,.0f} ms | {max(times):,.0f} ms |")


if __name__ == "__main__":
    main()
