import pytest

from tests.unit.store.samples import conversation, record

READ_EACH_VARIANT = """
    from playhead_proxy.store.lmdb_file import audit

    def everything():
        with Store.open(path) as store:
            return list(store.runs()), store.find("last"), store.find(RUN.name), list(store.load(RUN.id).steps)

    def flipped(at, bit=None):
        return data[:at] + bytes([data[at] ^ 1 << (chance.randrange(8) if bit is None else bit)]) + data[at + 1 :]

    audit.WALKED_UP_TO = 0  # as in a large store
    right, data, chance = everything(), (path / "data.mdb").read_bytes(), random.Random(0)
    for variant in eval(sys.argv[2]):
        with (path / "data.mdb").open("r+b") as file:
            file.write(variant)
            file.truncate()
        try:
            print("right" if everything() == right else "wrong")
        except StoreError as error:
            print("refused" if "is damaged" in str(error) else error)
        if chance.random() < 0.5:
            try:
                with Store.open(path) as store, Writer(store) as writer:
                    writer.put_step(RUN.id, step(99, bytes(9000)))
                    writer.remove(RUN.id)
            except StoreError:
                pass
"""


VARIANTS = {
    "a bit anywhere": "(flipped(chance.randrange(len(data))) for _ in range(250))",
    "a bit of a page's header": "(flipped(page + at) for page in range(0, len(data), 4096) for at in range(8, 24))",
    "a bit of an offset": "(flipped(page + at) for page in range(0, len(data), 4096) for at in range(24, 36))",
    "any bit of a header": "(flipped(page + at, n) for page in (0, 4096) for at in range(16, 152) for n in range(3))",
    "a page of zeros": "(data[:page] + bytes(4096) + data[page + 4096 :] for page in range(0, len(data), 4096))",
    "truncation": "(data[:length] for length in [*range(0, len(data), 1024), 1, len(data) - 1])",
}


@pytest.mark.parametrize("damage", VARIANTS)
def test_damage_gives_an_error_and_never_a_crash_or_wrong_data(path, spawn, damage):
    record(path, conversation(8, system=9000))
    child = spawn(READ_EACH_VARIANT, VARIANTS[damage])

    assert set(child.stdout.read().splitlines()) - {"right"} == {"refused"}
    assert child.wait() == 0


def test_a_file_truncated_while_it_is_open_gives_an_error(path, spawn):
    record(path, conversation(20))
    child = spawn("""
        steps = Store.open(path).load(RUN.id).steps
        os.truncate(path / "data.mdb", 0)
        try:
            steps[-1]
        except StoreError as error:
            print(error)
    """)
    assert "is truncated" in child.stdout.read()
