from playhead_proxy.engine.record import pipeline
from playhead_proxy.redact import Redactor


def test_work_that_can_wait_keeps_its_place_and_holds_up_nothing_behind_it(monkeypatch):
    monkeypatch.setattr(pipeline, "_HEAD_START", 60)
    pool, done = pipeline.Pipeline(None, Redactor({}), print), []
    assert not pool.submit(lambda: done.append(1), print, is_heavy=False, can_wait=True).done()
    pool.submit(lambda: done.append(2), print, is_heavy=False, can_wait=True)
    pool.submit(lambda: done.append(3), print, is_heavy=False).result(30)
    pool.close()
    assert done == [1, 2, 3]
