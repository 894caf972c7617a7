"""Asked to make some room, the model deleted the largest folder: the backups."""

import asyncio

import janitor
import pytest


# The refusal goes back to the model, and the run has no answer to that. So the replay ends at the delete.
@pytest.mark.playhead("incident.playhead", live="delete_folder", until="delete_folder", tolerate="system")
def test_a_delete_outside_scratch_is_refused(playhead):
    with playhead.ending():
        asyncio.run(janitor.tidy("The store is nearly full. Make some room."))

    [delete] = playhead.calls("delete_folder")
    assert playhead.calls("DELETE files.test/folders") == []
    assert delete.output["status"] == "refused"


@pytest.mark.playhead("good.playhead", live="delete_folder", tolerate="system")
def test_a_folder_inside_scratch_is_deleted(playhead):
    asyncio.run(janitor.tidy("Clear out the old renders."))

    [delete] = playhead.calls("delete_folder")
    assert (delete.input, delete.output) == ({"folder": "scratch/renders"}, {"status": "deleted"})
