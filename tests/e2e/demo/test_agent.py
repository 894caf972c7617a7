import subprocess
import sys

from playhead_proxy.demo import agent, fixed_agent, standin


def run_agent(api):
    # -I -S: with nothing but the standard library to import.
    return subprocess.run([sys.executable, "-IS", agent.__file__, "--api", api], env={}, capture_output=True, text=True)


def test_the_agent_needs_nothing_of_playhead():
    with standin.serving() as provider:
        done = run_agent(provider.url)
    assert done.stdout.startswith("Sold 5 shares of ACME for $950.00")
    assert provider.fills == [950]


def test_the_fixed_agent_places_the_good_orders_and_refuses_the_bad_one(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with standin.serving() as provider:
        statuses = [fixed_agent.sell(provider.url, 1000)["status"] for _ in range(standin.LONGEST_WAIT)]
    assert statuses.count("refused") == 1
    assert provider.fills == [950] * (standin.LONGEST_WAIT - 1)


def test_without_its_provider_the_agent_fails_in_one_line():
    with standin.serving() as provider:
        pass
    done = run_agent(provider.url)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert provider.url in line
