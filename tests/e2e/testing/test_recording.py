"""Tests that record their own fixtures."""

from tests.harness.provider import OPENAI_KEY

SUITE = """
import agent, openai, playhead as sdk, pytest

later = openai.AsyncOpenAI(max_retries=0)

@pytest.fixture
def session():
    yield agent.ask("Open.").content
    agent.ask("Close.")

@pytest.fixture
def anyio_backend():
    return "asyncio"

async def ask_later():
    async with later.with_options(http_client=openai.DefaultAsyncHttpxClient()) as client:
        return await client.chat.completions.create(model="gpt-test", messages=[{"role": "user", "content": "Hi"}])

@pytest.mark.playhead
@pytest.mark.parametrize("word", ["a/b", "A b"])
def test_words(word, session, playhead):
    answer = agent.ask(word).content
    assert [call.llm["text"] for call in playhead.calls("kind:llm")] == [session, answer]

def test_with_the_fixture_alone(playhead):
    with sdk.run("ticket"):
        assert agent.main() == playhead.calls("act")[0].value

@pytest.mark.playhead
@pytest.mark.asyncio
async def test_asyncio():
    assert (await ask_later()).choices

@pytest.mark.playhead
@pytest.mark.anyio
async def test_anyio():
    assert (await ask_later()).choices
"""


def fixtures(project) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in project.root.glob("playhead-fixtures/test_it/*")}


def test_a_suite_records_once_and_then_replays_without_credentials_under_xdist(project):
    project.write("test_it.py", SUITE)
    project.write("conftest.py", "import agent\n")

    assert (
        "recorded 4 steps in playhead-fixtures/test_it/test_with_the_fixture_alone.playhead" in project.pytest().stdout
    )
    recorded = fixtures(project)
    assert len(recorded) == 5
    assert not any(OPENAI_KEY.encode() in text for text in recorded.values())

    assert "5 passed" in project.offline("-n", "1", "-W", "error::DeprecationWarning").stdout
    assert fixtures(project) == recorded


def test_the_modes_decide_what_is_recorded_and_a_failed_test_writes_nothing(project):
    project.write(
        "test_it.py",
        """
        import os, httpx, pytest

        @pytest.mark.playhead
        def test_order():
            httpx.post(os.environ["BROKER"] + "/orders")
            assert "BREAK" not in os.environ

        @pytest.mark.playhead("gone.playhead", live="place_order")
        def test_incident():
            pass
        """,
    )
    said = project.offline(code=1, CI="true").stdout
    assert "Record it: pytest --playhead-record=once test_it.py::test_order" in said
    assert "playhead export RUN -o gone.playhead" in said

    project.pytest("-k", "order", CI="true", PLAYHEAD_RECORD="once")
    first = fixtures(project)
    project.pytest("-k", "order", "--playhead-record=all", code=1, BREAK="1")
    assert fixtures(project) == first
    project.pytest("-k", "order", "-o", "playhead_record=all")
    assert fixtures(project).keys() == first.keys() and fixtures(project) != first


def test_a_suite_that_does_not_use_the_plugin_imports_nothing_heavy(project):
    project.write(
        "test_it.py",
        """
        import sys

        def test_light():
            assert not {"mitmproxy", "lmdb", "aiohttp", "cryptography", "playhead"} & sys.modules.keys()
            ours = {name.partition(".")[2] for name in sys.modules if name.startswith("playhead_proxy.")}
            assert ours == {"errors", "testing", "testing.plugin"}
        """,
    )
    assert "1 passed" in project.offline().stdout


def test_a_recorded_test_is_warned_of_a_tool_that_will_run_for_real(project):
    project.edit("agent.py", "@playhead.boundary\ndef place_order", "def place_order")
    project.write("test_it.py", "import agent\n\ndef test_sale(playhead):\n    agent.main()\n")

    warning = (
        "the model asked for place_order, and no step of that name was recorded, so it will run for real in replay"
    )
    assert (
        f"playhead: {warning}; to prevent that, record with boundaries='agent:place_order'" in project.pytest().stdout
    )

    marker = "import pytest\n\n@pytest.mark.playhead(boundaries='agent:place_order')\ndef"
    project.edit("test_it.py", "def", marker)
    assert "will run for real" not in project.pytest("--playhead-record=all").stdout
