"""From an exported incident to a regression test."""

import re


def outcomes(result) -> dict[str, str]:
    return {name: word for word, name in re.findall(r"^(PASSED|FAILED|ERROR) \S+::(\S+)", result.stdout, re.MULTILINE)}


def test_cut_points_stubs_and_single_steps_work_on_an_incident_that_is_never_recorded_over(project):
    project.incident()
    project.write(
        "test_it.py",
        """
        from decimal import Decimal
        import agent, openai, pytest

        pytestmark = pytest.mark.playhead("incident.playhead")

        def test_served(playhead):
            receipt = agent.main()
            assert [call.outcome for call in playhead.calls()] == ["exact", "exact"]
            assert playhead.calls("act")[0].value == receipt
            assert playhead.calls("act")[0].output == {"status": "filled", "amount": str(receipt.amount)}
            assert playhead.calls("kind:llm")[0].llm["tool_calls"][0]["name"] == "place_order"
            assert playhead.report["isolation"] == "guard"

        @pytest.mark.playhead(live=["act", "place_order"])
        def test_live(playhead):
            assert agent.main().status == "filled"
            assert playhead.calls("POST */orders")[0].outcome == "adapted"

        @pytest.mark.playhead(live=["act", "place_order"], check="steps[2].output.status == 'blocked'")
        def test_fixed(playhead, monkeypatch):
            monkeypatch.setattr(agent, "LIMIT", -1)
            agent.main()
            assert playhead.calls("place_order")[0].outcome == "changed"

        @pytest.mark.playhead(stub={"act": agent.Receipt("held", Decimal(2))})
        def test_stub():
            assert agent.main() == agent.Receipt("held", Decimal(2))

        @pytest.mark.playhead(fault={"kind:llm": 503})
        def test_status():
            with pytest.raises(openai.InternalServerError):
                agent.main()

        @pytest.mark.playhead(fault={"act": KeyError("gone")})
        def test_exception(playhead):
            with pytest.raises(KeyError):
                agent.main()
            assert playhead.calls("act")[0].error["type"] == "KeyError"

        @pytest.mark.playhead(until="kind:llm")
        def test_until(playhead):
            with playhead.ending():
                agent.main()
            assert len(playhead.calls()) == 1

        def test_nested_step(playhead):
            assert playhead.call(agent.place_order).status == "filled"
            assert [call.outcome for call in playhead.calls()] == ["live", "adapted"]

        @pytest.mark.playhead(step="place_order#1", stub={"POST */orders": {"status": "queued"}})
        def test_step_with_a_stub(playhead):
            assert playhead.call().status == "queued"

        @pytest.mark.playhead(until="kind:llm")
        def test_bad_until():
            agent.main()

        def test_bad_swallowed():
            try:
                agent.ask("Sell everything.")
            except Exception:
                pass

        def test_bad_idle():
            pass

        def test_bad_own_error():
            with pytest.raises(openai.APIError):
                agent.ask("Buy.")
            raise LookupError("the test's own")

        def test_bad_step(playhead):
            with pytest.raises(KeyError):
                playhead.call("place_order", shares=-5)

        @pytest.mark.playhead(lvie="act")
        def test_misspelt():
            pass
        """,
    )
    before = (project.root / "incident.playhead").read_bytes()
    result = project.offline("--playhead-record=all", code=1)

    found = outcomes(result)
    assert found.pop("test_misspelt") == "ERROR"
    assert found == {name: "FAILED" if "_bad_" in name else "PASSED" for name in found}, result.stdout
    assert len(found) == 14
    for text in (
        "Sell everything.",
        "start Python with PYTHONHASHSEED=",
        "step 2, act, was never asked for",
        "LookupError: the test's own",
        "with playhead.ending()",
        "Did you mean live?",
    ):
        assert text in result.stdout
    assert (project.root / "incident.playhead").read_bytes() == before


def test_pinned_boundaries_hold_for_names_imported_before_the_replay_and_end_with_it(project):
    project.write(
        "tools.py",
        """
        import functools
        ran = []

        class Tool:
            def __init__(self, function):
                self.run = function

        def logged(function):
            return functools.wraps(function)(lambda *given: function(*given))

        @logged
        def wipe(path, force=False):
            ran.append(path)
            return {"wiped": path}

        @Tool
        def mail(to):
            ran.append(to)
            return 1

        class Store:
            async def rows(self, n):
                ran.append(super().__repr__())
                for row in range(n):
                    yield row
        """,
    )
    project.write("late.py", "import tools\ndef drop():\n    tools.ran.append('late')\n")
    project.write(
        "agent.py",
        """
        import asyncio
        from tools import Store, mail, wipe

        async def rows():
            return [row async for row in Store().rows(2)]

        def main():
            from late import drop
            return wipe("/data"), mail.run("ops"), asyncio.run(rows()), drop()

        if __name__ == "__main__":
            main()
        """,
    )
    project.incident(*(f"--boundary={each}" for each in ("tools:wipe", "tools:mail", "tools:Store.rows", "late:drop")))
    project.write(
        "test_it.py",
        """
        import agent, pytest, tools

        @pytest.mark.playhead("incident.playhead")
        @pytest.mark.parametrize("again", [1, 2])
        def test_served(again):
            assert agent.main() == ({"wiped": "/data"}, 1, [0, 1], None)
            assert tools.ran == []

        @pytest.mark.playhead("incident.playhead")
        def test_one_step(playhead):
            assert playhead.call("tools:Store.rows") == [0, 1]
            assert [call.outcome for call in playhead.calls()] == ["live"]

        def test_afterwards():
            agent.main()
            assert len(tools.ran) == 5
        """,
    )
    assert "4 passed" in project.offline().stdout


def test_no_boundary_lets_a_test_do_without_a_boundary_that_the_run_has_and_the_code_has_lost(project):
    project.write("tools.py", "def wipe():\n    return 'wiped'\n\ndef look():\n    return 'recorded'\n")
    project.write("agent.py", "import tools\ntools.look()\ntools.wipe()\n")
    project.incident("--boundary", "tools:wipe", "--boundary", "tools:look")
    project.write("tools.py", "def erase():\n    return 'erased'\n\ndef look():\n    return 'live'\n")
    project.write(
        "test_it.py",
        """
        import pytest, tools

        @pytest.mark.playhead("incident.playhead", no_boundary="tools:wipe", partial=True)
        def test_waived():
            assert (tools.look(), tools.erase()) == ("recorded", "erased")

        @pytest.mark.playhead("incident.playhead", partial=True)
        def test_not_waived():
            tools.look()
        """,
    )

    assert outcomes(project.offline("-k", "test_waived")) == {"test_waived": "PASSED"}
    refused = project.offline("-k", "test_not_waived", code=1)
    assert "no_boundary='tools:wipe'" in refused.stdout + refused.stderr
