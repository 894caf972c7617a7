"""What an operation would do to files, which every fence goes by."""

import os

import pytest

from playhead._hook.file_guard import ALTER, DELETE, LINK, MAKE, OPEN, RENAME, effects, is_within


@pytest.mark.parametrize(
    ("action", "paths", "flags", "expected"),
    [
        (OPEN, ["/old"], os.O_WRONLY, {"/old": "changed"}),
        (OPEN, ["/old"], os.O_RDONLY | os.O_TRUNC, {"/old": "changed"}),
        (OPEN, ["/old"], os.O_WRONLY | os.O_EXCL, {"/old": "changed"}),
        (OPEN, ["/old"], os.O_WRONLY | os.O_CREAT | os.O_EXCL, {}),
        (OPEN, ["/old"], os.O_RDONLY | os.O_CREAT, {}),
        (OPEN, ["/new"], os.O_RDONLY | os.O_CREAT, {"/new": "created"}),
        (OPEN, ["/new"], os.O_WRONLY, {}),
        (OPEN, ["/pipe"], os.O_WRONLY, {}),
        (MAKE, ["/new"], 0, {"/new": "created"}),
        (MAKE, ["/old"], 0, {}),
        (MAKE, ["/new/below"], 0, {}),
        (DELETE, ["/old"], 0, {"/old": "deleted"}),
        (DELETE, ["/new"], 0, {}),
        (ALTER, ["/old"], 0, {"/old": "changed"}),
        (ALTER, ["/new"], 0, {}),
        (RENAME, ["/old", "/new"], 0, {"/old": "renamed", "/new": "created"}),
        (RENAME, ["/pipe", "/old"], 0, {"/pipe": "renamed", "/old": "changed"}),
        (RENAME, ["/new", "/old"], 0, {}),
        (LINK, ["/old", "/new"], 0, {"/new": "created"}),
        (LINK, ["/old", "/pipe"], 0, {}),
    ],
)
def test_an_operation_has_effects_only_if_it_would_change_a_file(tmp_path, action, paths, flags, expected):
    (tmp_path / "old").touch()
    os.mkfifo(tmp_path / "pipe")

    assert effects(action, paths, flags, lambda path: f"{tmp_path}{path}") == expected


def test_a_path_is_within_a_folder_only_by_whole_names():
    assert is_within("/a/b", "/x", "/a") and is_within("/a", "/a") and is_within("/a", "/")
    assert not (is_within("/ab", "/a") or is_within("/a", "/a/b") or is_within("/a"))
