"""Maps a function over files, on threads or a Dask cluster. An invalid file stops no other."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from tvdeploy.runtime.dependencies import import_optional
from tvdeploy.runtime.devices import resolve_thread_count
from tvdeploy.runtime.errors import InputError, UnavailableError

MAX_BUFFERED_RESULTS = 64
CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Failure:
    error: InputError


def divide_threads(file_count: int, threads: int | None) -> tuple[int, int]:
    """Return the number of concurrent files, and the threads for each.

    Parallelism over files scales better than parallelism within a layer.
    """
    thread_count = resolve_thread_count(threads)
    worker_count = max(min(thread_count, file_count // 2), 1)
    return worker_count, thread_count // worker_count


def map_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    worker_count: int,
    cluster: str | None,
) -> Iterator[Result | Failure]:
    """Yield each task's result, or its `InputError` as a `Failure`, in the order of `tasks`."""
    if cluster:
        return _map_on_cluster(function, tasks, cluster)
    if worker_count == 1:
        return (_run_task(function, task) for task in tasks)
    return _map_on_threads(function, tasks, worker_count)


def _run_task[Task, Result](function: Callable[[Task], Result], task: Task) -> Result | Failure:
    try:
        return function(task)
    except InputError as error:
        return Failure(InputError(*error.args))  # A copy does not retain the traceback's frames.


def _map_on_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], worker_count: int
) -> Iterator[Result | Failure]:
    from concurrent.futures import Future, ThreadPoolExecutor

    executor = ThreadPoolExecutor(worker_count)
    pending: deque[Future[Result | Failure]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(_run_task, function, task))
            if len(pending) > MAX_BUFFERED_RESULTS + worker_count:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _map_on_cluster[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Iterator[Result | Failure]:
    distributed = import_optional("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"cannot connect to a Dask scheduler at {address} ({error})"
        ) from None
    try:
        with client:
            yield from _gather_results(distributed, client, function, tasks, address)
    except (OSError, distributed.CancelledError) as error:
        raise UnavailableError(f"lost the Dask scheduler at {address} ({error})") from None


def _gather_results[Task, Result](
    distributed: Any,
    client: Any,
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    address: str,
) -> Iterator[Result | Failure]:
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise UnavailableError(f"the scheduler at {address} has no workers") from None
    # The scheduler unpickles the tasks too.
    specs = client.run(find_spec, "tvdeploy") | {
        address: client.run_on_scheduler(find_spec, "tvdeploy")
    }
    for process_address in (key for key, spec in specs.items() if spec is None):
        raise UnavailableError(
            f"the Dask process at {process_address} cannot import tvdeploy; install it for the "
            "scheduler and for every worker"
        )
    futures: deque[Any] = deque(client.map(_run_task, [function] * len(tasks), tasks, pure=False))
    for task in tasks:
        try:
            yield futures.popleft().result()
        except distributed.KilledWorker:
            yield Failure(InputError(f"{task}: each worker that processed this file died"))
