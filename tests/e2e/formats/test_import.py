from tests.unit.formats.samples_of_others import archive, cassette, entry, interaction

SAMPLES = {"cassette": cassette(interaction(), interaction()), "har": archive(entry())}


def test_a_refused_import_leaves_the_store_and_the_file_as_they_were(playhead):
    path = playhead.cwd / "cassette.yaml"
    path.write_text(SAMPLES["cassette"])
    playhead.cli("import", path.name)
    before = playhead.runs()
    for cause, text in (("cut short", SAMPLES["cassette"][:-40]), ("!!python/object", "a: !!python/object:a.B {}\n")):
        path.write_text(text)
        (line,) = playhead.cli("import", path.name, code=2).stderr.splitlines()
        assert path.name in line and cause in line
        assert path.read_text() == text
    assert playhead.runs() == before != []
