import pytest

from playhead_proxy.config import settings
from playhead_proxy.errors import PlayheadError

TEXT = """\
pace = 0.5
store = "runs"

[[volatile]]
pattern = 'café (\\d+)'

[secrets]
fields = ["pin"]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "playhead.toml").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    found = settings.find(tmp_path)
    assert found.defaults == {"pace": 0.5, "store": str(tmp_path / "runs")}
    assert (found.rules.volatile[0].pattern.pattern, found.rules.secrets.fields) == (r"café (\d+)", ("pin",))


@pytest.mark.parametrize("name", ["", "."])
def test_the_store_may_be_the_folder_of_the_settings(tmp_path, name):
    (tmp_path / "playhead.toml").write_text(f"store = '{name}'")
    assert settings.find(tmp_path).defaults == {"store": str(tmp_path)}


def test_the_nearest_file_counts_up_to_the_top_of_the_repository(tmp_path):
    inner = tmp_path / "repo" / "src"
    inner.mkdir(parents=True)
    (tmp_path / "playhead.toml").write_text("exact = true")
    (inner / "pyproject.toml").write_text("[project\nnot ours, and broken")
    assert settings.find(inner).defaults == {"exact": True}
    (tmp_path / "repo" / ".git").mkdir()
    assert settings.find(inner).defaults == {}
    (tmp_path / "repo" / "pyproject.toml").write_text("[project]\nname = 'a'\n[tool.playhead]\npartial = true")
    found = settings.find(inner)
    assert (found.defaults, found.rules.table_prefix) == ({"partial": True}, "tool.playhead.")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("exact = true\n[[volatil]]\npath = 'body.a'", ":2: volatil: there is no such key; did you mean volatile?"),
        ("[[volatile]]\npath = 'body.a'\n\n[[volatile]]\npatern = 'a'", ":5: volatile.patern: there is no such key"),
        (
            "[[volatile]]\npattern = 'a'\n[[volatile]]\npattern = '(a'",
            ":4: volatile.pattern: '(a' is not valid: missing )",
        ),
        (
            "[[volatile]]\npath = 'meta.build'",
            ":2: volatile.path: 'meta.build' is not valid: it must start with one of",
        ),
        ("[[volatile]]\npath = 'body.a[x'", "cannot read it from '[x' on"),
        ('[[volatile]]\npattern = "\\bword"', "put the pattern between single quotes"),
        ("\n[[volatile]]\nstep = 'a'", ":2: volatile: it needs a path or a pattern"),
        ("[volatile]\npath = 'body.a'", ":1: volatile: each one is a table of its own, headed [[volatile]]"),
        ("[[alias]]\nrecorded = 'a.test'", ":1: alias: it needs a now"),
        ("[[ignore]]\nstep = 'https://a.test/*'", ":2: ignore.step: 'https://a.test/*' is not valid"),
        ("[[mutates]]\nstep = 'kind:tools'", "'tools' is not a kind"),
        ("[secrets]\nenv = ['A']\npatterns = ['[']", ":3: secrets.patterns: '[' is not valid"),
        ("\n\npace = -1", ":3: pace: it must be a number, 0 or more"),
        ("pace = '1'", ":1: pace: it must be a number"),
        ("exact = true\ntolerate = 'system'", ":2: tolerate: it must be a list of strings"),
        ("tolerate = ['sytem']", ":1: tolerate: 'sytem' is not one of"),
        ("clock = 'fast'", ':1: clock: it must be "real" or "recorded"'),
        ("partal = true", ":1: partal: there is no such key; did you mean partial?"),
        ("exact = yes", "line 1"),
        ("store = 1", ":1: store: it must be the name of a folder"),
        ("pace = 1\nexact =\u00a0true", "column 8). That line has an invisible character, U+00A0"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, complaint):
    (tmp_path / "playhead.toml").write_text(text)
    with pytest.raises(PlayheadError, match=r"playhead\.toml") as raised:
        settings.find(tmp_path)
    assert complaint in str(raised.value)


def test_a_mistake_in_pyproject_is_placed_in_our_table(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.other]\npace = 1\n[tool.playhead]\npace = 'fast'")
    with pytest.raises(PlayheadError, match=r"pyproject\.toml:4: tool\.playhead\.pace"):
        settings.find(tmp_path)
