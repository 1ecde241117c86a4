"""Map over a table's parts and merge the results, on threads or on a Dask cluster."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Generic, TypeVar

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.progress import advance, progress
from fewlabels._core.threads import cores, threaded

Result = TypeVar("Result")

# Each part being read holds its rows in memory, so more cores must not mean more of them.
_MOST_LOADS = 8

_BRANCHES = 4
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Part(Generic[Result]):
    """Consecutive rows, from position ``offset``, that are loaded together."""

    offset: int
    n_rows: int
    load: Callable[[], Result]


Item = TypeVar("Item", bound=Part[Any])


def within(ascending: IntArray, part: Part[Any]) -> IntArray:
    """The positions that lie in a part, counted from its start."""
    start, end = ascending.searchsorted([part.offset, part.offset + part.n_rows])
    return ascending[start:end] - part.offset


def mapped(
    work: Callable[[Item], Result], items: Sequence[Item], executor: Any = None, held: bool = False
) -> Generator[Result, None, None]:
    """Yield each item's result in order. ``held`` says that loading takes no memory."""
    if _needs_dask(items, executor):
        results = mapped_by_dask(work, items, executor)
    else:
        results = threaded(work, items, None if held else _MOST_LOADS)
    with closing(results):
        for done, result in enumerate(results, 1):
            advance(done, len(items))
            yield result


def merged(
    work: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
    executor: Any = None,
    held: bool = False,
) -> Result:
    """Merge the results of one or more items in a tree that keeps their order."""
    if _needs_dask(items, executor):
        return merged_by_dask(work, merge, items, executor)
    with closing(mapped(work, items, held=held)) as results:
        return in_pairs(merge, results)


def in_pairs(merge: Callable[[Result, Result], Result], results: Iterable[Result]) -> Result:
    """Merge neighbours of equal size as they come, as a binary counter carries.

    >>> in_pairs("({} {})".format, "abcde")
    '(((a b) (c d)) e)'
    """
    stack: list[Result] = []
    for count, result in enumerate(results, 1):
        for _ in range((count & -count).bit_length() - 1):
            result = merge(stack.pop(), result)
        stack.append(result)
    return reduce(lambda later, earlier: merge(earlier, later), reversed(stack))


def _needs_dask(items: Sequence[Item], executor: Any) -> bool:
    return executor is not None or any(isinstance(item.load, Remote) for item in items)


@dataclass(frozen=True, eq=False)
class Remote(Generic[Result]):
    """A ``load`` that starts from what Dask computes: a delayed object or a future."""

    source: Any
    finish: Callable[[Any], Result]

    def __call__(self) -> Result:
        source = self.source
        return self.finish(source.compute() if hasattr(source, "dask") else source.result())


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or None without one."""
    if address is None:
        yield None
        return
    from importlib.metadata import version

    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install it with: pip install 'dask[distributed]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {quoted(address)}. Give the address that the "
            "scheduler printed when it started, in the form tcp://HOST:PORT."
        ) from None
    try:
        with client:
            _check_versions(client, version("fewlabels"))
            if not client.nthreads():
                progress("Waiting for a worker to join the cluster")
            yield client
    except KilledWorker:
        raise InputError(
            f"Workers of {address} keep dying on one part of the table. Give each about 500 MB "
            "for each of its threads, and look in their logs for any other cause."
        ) from None
    except (CancelledError, CommClosedError):
        raise InputError(
            f"The scheduler at {address} dropped the work. Nothing was changed. Check that it is "
            "still running, and try again."
        ) from None


def _check_versions(client: Any, ours: str) -> None:
    """The scheduler unpacks our tasks too. Dask's own error would not say what is missing."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        workers = client.run(version, "fewlabels").values()
        theirs = {client.run_on_scheduler(version, "fewlabels"), *workers}
    except PackageNotFoundError:
        theirs = set()
    if theirs != {ours}:
        raise InputError(
            f"The scheduler or a worker at {client.scheduler.address} lacks fewlabels {ours}. "
            "Install that version on every machine of the cluster, with its dask extra."
        )


def check_executor(executor: Any) -> None:
    needed = "compute", "submit", "nthreads"
    if executor is not None and not all(hasattr(executor, name) for name in needed):
        raise InputError(
            f"The executor is a {type(executor).__name__}, not a Dask client. Give a "
            "dask.distributed.Client, or leave it out to use this machine's cores."
        )


def shipped(load: Callable[[], Result], executor: Any) -> Remote[Result]:
    """Send rows to the cluster once. As a task, unlike scattered data, they outlive a worker."""
    return Remote(executor.submit(load, key=_key("rows")), _same)


def merged_by_dask(
    work: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
    executor: Any,
) -> Result:
    import dask

    shared_work, shared_merge = _shared(work, "pass"), _shared(merge, "rule")
    level = leaves = [_leaf(shared_work, item) for item in items]
    while len(level) > 1:
        groups = (level[at : at + _BRANCHES] for at in range(0, len(level), _BRANCHES))
        level = [_task(reduce, "merge", shared_merge, group) for group in groups]
    if (client := executor or _default_client()) is None:
        return dask.compute(level[0])[0]

    from distributed import as_completed

    # Waiting on the summaries themselves would keep them all in the workers' memory.
    signals = [_task(_nothing, "done", leaf) for leaf in leaves]
    with _computing(client, [level[0], *signals]) as futures:
        for done, future in enumerate(as_completed(futures[1:], loop=client.loop), 1):
            if future.status != "finished":
                future.result()
            advance(done, len(leaves))
        return futures[0].result()


def mapped_by_dask(
    work: Callable[[Item], Result], items: Sequence[Item], executor: Any
) -> Generator[Result, None, None]:
    """A few parts for each thread at a time, since their results come to this machine."""
    import dask

    if (client := executor or _default_client()) is None:
        with cores() as threads:
            step = 2 * threads
    else:
        step = 2 * max(sum(client.nthreads().values()), 1)
    for start in range(0, len(items), step):
        shared_work = _shared(work, "pass")
        leaves = [_leaf(shared_work, item) for item in items[start : start + step]]
        if client is None:
            yield from dask.compute(*leaves)
            continue
        with _computing(client, leaves) as futures:
            yield from (future.result() for future in futures)


@contextmanager
def _computing(client: Any, tasks: list[Any]) -> Iterator[list[Any]]:
    """The tasks' futures. An error or Ctrl-C must not leave the cluster working."""
    futures = client.compute(tasks)
    try:
        yield futures
    except BaseException:
        client.cancel(futures)
        raise


def _default_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None


def _leaf(work: Any, item: Any) -> Any:
    if not isinstance(load := item.load, Remote):
        return _task(partial(_work, item), "part", work)
    return _task(partial(_work, replace(item, load=load.finish)), "part", work, load.source)


def _shared(function: Callable[..., Any], name: str) -> Any:
    """One task for a function that the others share, so that it is sent once to each worker."""
    return _task(partial(_same, function), name)


def _task(function: Callable[..., Any], name: str, *arguments: Any) -> Any:
    from dask.delayed import delayed

    # With names given, Dask does not hash the functions and the data that they hold.
    return delayed(function, name=_key("call"))(*arguments, dask_key_name=_key(name))


def _key(name: str) -> str:
    return f"fewlabels-{name}-{secrets.token_hex(16)}"


def _work(item: Any, work: Callable[[Any], Any], *source: Any) -> Any:
    return work(replace(item, load=partial(item.load, *source)))


def _same(value: Result) -> Result:
    return value


def _nothing(_result: Any) -> None:
    return None
