"""A sidecar with a token serves only those who have it."""

from tests.harness.agents import answers, send

TOKEN = "open-" + "sesame-4711"


def test_a_sidecar_with_a_token_records_and_replays_only_for_those_who_have_it(playhead, origin):
    def attempts(sidecar):
        env = playhead.client_env(sidecar)
        stranger = playhead.direct(send, origin.url, env=env)
        env["HTTPS_PROXY"] = sidecar.proxy.replace("//", f"//-:{TOKEN}@")
        member = playhead.direct(send, origin.url, env=env)
        sidecar.stop()
        assert (answers(stranger, "status"), answers(member, "status")) == ([None], [200])
        return member.stdout

    recorded = attempts(playhead.serve(env={"PLAYHEAD_TOKEN": TOKEN}))
    assert len(origin.requests) == 1
    assert TOKEN.encode() not in playhead.everything_stored()
    with playhead.offline():
        assert attempts(playhead.serve("--replay", "last", "--token", TOKEN)) == recorded


def start_a_child_in_a_run(url):
    import subprocess

    import playhead

    with playhead.run("ticket-7"):
        subprocess.run(["curl", "--silent", "--show-error", "--fail", url], check=True)


def test_a_child_process_keeps_the_token_and_its_run(playhead, origin):
    sidecar = playhead.serve("--token", TOKEN)
    env = playhead.client_env(sidecar) | {"PLAYHEAD_URL": sidecar.control, "PLAYHEAD_TOKEN": TOKEN}
    env["HTTPS_PROXY"] = sidecar.proxy.replace("//", f"//-:{TOKEN}@")
    playhead.direct(start_a_child_in_a_run, origin.url, env=env)
    sidecar.stop()
    assert [step["output"]["status"] for step in playhead.steps("ticket-7")] == [200]
