"""What a boundary costs its caller. Run `playhead record -- python tests/sdk/measure.py`, then without Playhead."""

import statistics
import timeit

import playhead

CALLS, ROUNDS = 200, 25
QUERY, ANSWER = "q" * 500, {"text": "a" * 500, "score": 0.5}


def search(query, k=3):
    return ANSWER


def microseconds(function):
    rounds = []
    for _ in range(ROUNDS):
        rounds.append(timeit.timeit(lambda: function(QUERY), number=CALLS) / CALLS * 1e6)
        playhead.flush()
    return statistics.median(rounds)


if __name__ == "__main__":
    print(f"{microseconds(playhead.boundary(search)) - microseconds(search):.2f} µs a call")
