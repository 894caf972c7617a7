import sys

import pytest

from playhead_proxy.testing import marked, proxy_thread  # noqa: F401


@pytest.mark.parametrize("prefix", proxy_thread.TIMED_MODULES)
def test_each_name_is_that_of_a_module_which_reads_the_clock(prefix):
    assert any(name.startswith(prefix) and "time" in vars(module) for name, module in list(sys.modules.items()))
