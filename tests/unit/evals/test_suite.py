import pytest

from playhead_proxy.errors import PlayheadError
from playhead_proxy.evals import suite
from playhead_proxy.evals.cases import agent_files
from playhead_proxy.redact import Declared
from tests.unit.evals.trading import CASE

COMMAND = CASE.replace("step = 1", 'command = "python agent.py --env-file .env data.txt"')


def load(folder, text, encoding="utf-8"):
    (folder / "suite.toml").write_bytes(text.encode(encoding))
    return suite.load(folder / "suite.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read_and_variants_build_on_the_baseline(tmp_path, encoding):
    (tmp_path / "new.txt").write_bytes("Één\r\ntwee\r\n".encode(encoding))
    text = f"""repeat = 4\n{CASE}
[baseline]
model = "m"
endpoint = "http://localhost:1/v1"
api_key_env = "MINE"
[[variant]]
name = "new"
system_file = "new.txt"
unset = ["seed", "user"]
[[variant]]
name = "moved"
endpoint = "http://localhost:2/v1"
"""
    loaded = load(tmp_path, text.replace("\n", "\r\n"), encoding)
    _, new, moved = loaded.variants
    assert (loaded.cases[0].repeat, loaded.cases[0].min_pass_rate) == (4, 1)
    assert (new.steering.system, new.steering.model, new.key_variable) == ("Één\ntwee", "m", "MINE")
    assert (new.steering.settings, new.steering.body, moved.key_variable) == ({"seed": None}, {"user": None}, None)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "there is no [[case]]"),
        ("repeat = \n", "line 1"),
        (f"repeat = 0{CASE}", ":1: repeat: it must be a whole number"),
        (f"{CASE}min_passrate = 1", ":7: case.min_passrate: there is no such key; did you mean min_pass_rate?"),
        (f"{CASE}min_pass_rate = 90", "from 0 to 1"),
        (f"{CASE}min_pass_rate = nan", "from 0 to 1"),
        (f"{CASE}command = ['x']", "either a step"),
        (f"{CASE}live = ['x']", "for a case with a command"),
        (CASE + CASE, ":9: case.name: the name 'dollars are not shares' is taken"),
        (CASE.replace("[[case]]", "[case]"), "headed [[case]]"),
        (CASE.replace("checks", "#"), "it needs checks"),
        (CASE.replace("`100`", "`100"), "is not JMESPath"),
        (CASE.replace("< `100`", "< 100"), "is not JMESPath"),
        (CASE.replace('["tool', '["judge:grounded", "tool'), "needs a [judge]"),
        (CASE.replace('["tool', '["gone.py:check", "tool'), "cannot import gone.py"),
        (f"{CASE}[[variant]]\nname = 'baseline'", "is taken"),
        (f"{CASE}[[variant]]\nname = 'v'\ntemperature = 'hot'", "must be a number"),
        (f"{CASE}[baseline]\nendpoint = 'localhost:8000'", "base URL"),
        (f"{CASE}[baseline]\nendpoint = 'https://me:hunter2@h'", "no user"),
        (f"{CASE}[baseline]\napi_key_env = 'sk-hunter2'", "not the key itself"),
        (f"{CASE}[baseline]\nsystem_file = 'gone.txt'", ":8: baseline.system_file: there is no such file"),
        (f"{CASE}[judge]\nvotes = 3", "judge: it needs a model"),
        (f"{COMMAND}stub = {{x = 'gone.json'}}", "cannot read the stub"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, said):
    with pytest.raises(PlayheadError) as raised:
        load(tmp_path, text)
    assert said in str(raised.value) and "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("body", "failure"),
    [
        ("return True", None),
        ("pass", "returned None, not True"),
        ("return 'no'", "returned 'no', not True"),
        ("return reply['tool_calls'].pop()[0]", "raised KeyError: 0"),
        ("raise SystemExit(0)", "raised SystemExit: 0"),
    ],
)
def test_a_function_passes_only_by_returning_true_and_cannot_change_the_reply(tmp_path, body, failure):
    (tmp_path / "mine.py").write_text(f"def check(reply):\n    {body}\n")
    check = load(tmp_path, CASE.replace('["tool', '["mine:check", "tool')).cases[0].graders[0]
    reply = {"tool_calls": [{}]}
    assert (check.failure(reply), reply) == (failure and f"mine:check {failure}", {"tool_calls": [{}]})


def test_a_worker_is_sent_the_agents_sources_and_no_hidden_file_or_environment(tmp_path):
    for name in ("agent.py", "lib/a.py", "data.txt", "notes.md", ".env", ".git/x.py", "v/pyvenv.cfg", "v/b.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)

    def listed(more=""):
        return list(map(str, agent_files.listed(load(tmp_path, COMMAND + more).cases[0].subject)))

    assert listed() == ["agent.py", "data.txt", "lib/a.py"]
    assert listed("files = ['*.md']") == ["agent.py", "data.txt", "notes.md"]
    with pytest.raises(PlayheadError, match="nothing in"):
        listed("files = ['*.csv']")


def test_a_worker_gets_the_files_themselves_in_place_of_links_and_can_run_a_script(tmp_path):
    (tmp_path / "elsewhere").write_text("print()")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/a.py").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "start.sh").touch(0o755)
    there = agent_files.unpack(agent_files.packed(load(tmp_path, COMMAND).cases[0].subject), tmp_path / "worker")
    assert (there / "lib/a.py").read_text() == "print()" and not (there / "lib/a.py").is_symlink()
    assert [bool((there / name).stat().st_mode & 0o100) for name in ("start.sh", "lib/a.py")] == [True, False]


def test_a_case_inherits_from_the_top_and_only_what_it_measures_counts_for_resuming(tmp_path):
    other = CASE.replace("dollars are not shares", "b") + "repeat = 10\ntimeout = 5"
    first, second = load(tmp_path, f"repeat = 4\nmin_graded = 0.1{CASE}{other}").cases
    assert [(each.repeat, each.timeout, each.min_graded) for each in (first, second)] == [(4, 600, 0.1), (10, 5, 0.1)]
    assert load(tmp_path, CASE + "repeat = 7").cases[0].written == first.written
    assert load(tmp_path, CASE + "hosted_tools = true").cases[0].written != first.written


def test_flags_choose_cases_and_replace_the_files_limits(tmp_path):
    loaded = load(tmp_path, f"max_calls = 7\nmax_tokens = 8{CASE}{CASE.replace('dollars are not shares', 'b')}")
    chosen = loaded.with_flags(["b"], 2, {"max_calls": 5, "max_tokens": None})
    assert [(case.name, case.repeat) for case in chosen.cases] == [("b", 2)]
    assert (loaded.k, chosen.k, chosen.table.max_calls, chosen.table.max_tokens) == (3, 2, 5, 8)
    with pytest.raises(PlayheadError, match="has no case 'c'"):
        loaded.with_flags(["c"], None, {})


def test_a_variable_that_the_agent_names_counts_for_resuming_unless_it_is_a_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.py").write_text('path = os.environ["MODEL"], os.environ["OPENAI_API_KEY"], settings.top_p')
    command = load(tmp_path, COMMAND.replace("--env-file .env", "")).cases[0].subject

    def counts(name, value="other"):
        before = agent_files.digest(command, Declared())
        monkeypatch.setenv(name, value)
        return agent_files.digest(command, Declared()) != before

    before = agent_files.digest(command, Declared())
    (tmp_path / ".env").write_text("MODEL=small")
    assert agent_files.digest(command, Declared()) != before
    assert [counts(name) for name in ("MODEL", "TOP_P", "OPENAI_BASE_URL")] == [True] * 3
    assert [counts(name) for name in ("PATH", "SHLVL", "_")] == [False] * 3
    assert not counts("OPENAI_API_KEY", "sk-q7Zk2mXw9Lp4Vb8Nc3Rt6Yh1")
