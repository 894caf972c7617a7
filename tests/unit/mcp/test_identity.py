"""What counts of the place of a server's script."""

from pathlib import Path

import pytest

from playhead_proxy.mcp import identity


@pytest.mark.parametrize(
    ("cwd", "program_folder", "command", "expected"),
    [
        ("/p/shop", "/p/shop", "python /p/shop/toy.py", "toy"),
        ("/p/shop", "/p/shop", "python paper/toy.py", "paper/toy"),
        ("/p/shop", "/p/shop/app", "python /p/shop/app/../paper/toy.py", "paper/toy"),
        ("/p/shop/tests", "/p/shop/tests", "python /p/shop/toy.py", "toy"),
        ("/elsewhere", "/p/shop", "python /p/shop/servers/paper/toy.py", "servers/paper/toy"),
        ("/elsewhere", "/p/shop/app", "python /p/shop/toy.py", "toy"),
        ("/", "/p/shop", "python /p/shop/toy.py", "toy"),
        ("/p/shop", "/p/shop", "node /far/away/paper/dist/index.js", "paper/index"),
        ("/p/shop", "/p/shop", "node /far/v22/node_modules/paper/dist/index.js", "paper/dist/index"),
        ("/p/shop", "/p/shop", "python /p/shop/.venv/lib/python3.12/site-packages/toy.py", "toy"),
        ("/p/shop", "/p/shop", "python /far/tmpa1b2c3d4/toy.py", "toy"),
        ("/p/shop", "/p/shop", "uv --directory /p/shop/paper run toy.py", "paper/toy"),
        ("/p/shop", "/p/shop", "uv run --directory=live toy.py", "live/toy"),
    ],
)
def test_a_script_is_known_by_its_place_in_the_project(monkeypatch, cwd, program_folder, command, expected):
    monkeypatch.setattr(identity._Client, "of", lambda _: identity._Client(Path(cwd), Path(program_folder)))

    assert identity.ServerIdentity(command.split(), None, {}).inputs["$self"] == expected
