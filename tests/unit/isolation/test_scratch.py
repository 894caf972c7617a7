"""Temporary folders, and the removal of those whose owner has died."""

import shutil

from playhead_proxy.isolation.scratch import temporary_folder


def test_only_a_marked_folder_that_nobody_holds_is_taken_for_abandoned(tmp_path):
    with temporary_folder("layer-", tmp_path) as live:
        abandoned = shutil.copytree(live, tmp_path / "layer-abandoned")
        (abandoned / "closed/inner").mkdir(parents=True)
        (abandoned / "closed").chmod(0)
        users = shutil.copytree(live, tmp_path / "users")
        (link := tmp_path / "layer-link").symlink_to(users)
        (unmarked := tmp_path / "layer-unmarked").mkdir()

        with temporary_folder("layer-", tmp_path) as second:
            assert set(tmp_path.iterdir()) == {live, second, users, link, unmarked}
            assert any(users.iterdir())

    assert set(tmp_path.iterdir()) == {users, link, unmarked}


def test_a_replay_inside_another_removes_nothing(tmp_path, monkeypatch):
    with temporary_folder("layer-", tmp_path) as live:
        outer = shutil.copytree(live, tmp_path / "layer-outer")
    monkeypatch.setenv("PLAYHEAD_MODE", "replay")

    with temporary_folder("layer-", tmp_path):
        assert outer.exists()
