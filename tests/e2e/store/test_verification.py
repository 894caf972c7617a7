from playhead_proxy.store import verify


def test_a_store_is_verified_while_another_process_writes_to_it(path, spawn):
    child = spawn("""
        with Store.open(path, create=True) as store, Writer(store) as writer:
            for number in range(10**6):
                writer.put_run(replace(RUN, id=str(number)))
                writer.put_step(str(number), step(0, random.randbytes(6000))).result()
                if number >= 20:
                    writer.remove(str(number - 20))
                if number == 0:
                    print("writing")
    """)
    child.stdout.readline()

    assert [verify(path).faults for _ in range(40)] == [[]] * 40
    assert child.poll() is None
