"""Passes that count. Each candidate asks for its own, one after another, and they share every read of the table."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue

from segmentgate.counting.counts import Counts
from segmentgate.rows.sinks import Sink

NewSink = Callable[[], Sink[Counts]]
# An engine makes a sink for each share of the rows, and merges their counts.
Pass = Callable[[NewSink], Counts]


def in_step(
    counters: Sequence[Callable[[Pass], Counts]], feed: Callable[[list[NewSink]], list[Counts]]
) -> list[Counts]:
    """Each counter waits in a thread of its own until all have asked for a pass or finished. One pass serves them."""
    if len(counters) == 1:
        return [counters[0](lambda new_sink: feed([new_sink])[0])]
    requests = [SimpleQueue[NewSink | None]() for _ in counters]
    answers = [SimpleQueue[Counts | None]() for _ in counters]

    def run(number: int) -> Counts:
        def one_pass(new_sink: NewSink) -> Counts:
            requests[number].put(new_sink)
            if (counts := answers[number].get()) is None:
                raise CancelledError
            return counts

        try:
            return counters[number](one_pass)
        finally:
            requests[number].put(None)

    with ThreadPoolExecutor(len(counters)) as pool:
        try:
            waiting = list(range(len(counters)))
            running = [pool.submit(run, number) for number in waiting]
            while asked := {number: new for number in waiting if (new := requests[number].get())}:
                waiting = list(asked)
                for number, counts in zip(waiting, feed(list(asked.values())), strict=True):
                    answers[number].put(counts)
        finally:
            for each in answers:
                each.put(None)
    return [each.result() for each in running]
