from tests.unit.store.samples import record, step


def test_a_store_that_may_not_be_written_can_still_be_read(path, spawn):
    record(path, [step(0)])
    for file in path.iterdir():
        file.chmod(0o555)
    path.chmod(0o555)
    child = spawn("""
        os.chdir(path)
        if os.geteuid() == 0:  # root may write anywhere
            os.setuid(65534)
        Path.absolute = lambda self: self  # the parents of a temporary directory are private
        with Store.open(Path(".")) as store:
            print(list(store.load(RUN.id).steps) == [step(0)])
        for where in (".", "new"):
            try:
                Store.open(Path(where), create=True)
            except StoreError as error:
                print(error)
    """)
    read, existing, new = child.stdout.read().splitlines()
    path.chmod(0o700)

    assert read == "True"
    assert "is not writable" in existing
    assert "Permission denied. Check its owner" in new
