def test_a_recording_replays_after_a_push_and_a_pull_into_an_empty_store(playhead, origin, bucket, tmp_path):
    def agent(url):
        import httpx

        print(httpx.get(url).text)

    recorded = playhead.record(agent, origin.url)
    (run_id,) = playhead.cli("push", env={"PLAYHEAD_REMOTE": bucket.url}).lines
    elsewhere = {"PLAYHEAD_STORE": str(tmp_path / "laptop"), "PLAYHEAD_REMOTE": bucket.url}
    pulled = playhead.cli("pull", "last", env=elsewhere)
    assert pulled.lines == [run_id]
    assert f"playhead replay {run_id} -- " in pulled.stderr
    assert playhead.replay(agent, origin.url, env=elsewhere).stdout == recorded.stdout
