"""Where the jobs of the present command run."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

from pylorus.core.errors import PylorusError
from pylorus.engine.devices import explaining_gpu_faults

if TYPE_CHECKING:
    from pylorus.engine.jobs.cluster import Cluster


class Placement(NamedTuple):
    device: str = "auto"
    cluster: Cluster | None = None


_placement = ContextVar("placement", default=Placement())  # noqa: B039 (it is immutable)
placement = _placement.get


def clustered[**Arguments, Returned](
    workflow: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """Let a workflow's jobs follow its options `cluster`, `slurm` and `device`."""

    @wraps(workflow)
    def placed(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        where, slurm = options.pop("cluster", None), options.pop("slurm", None)
        if slurm and where != "slurm":
            raise PylorusError(
                "--slurm gives settings for --cluster slurm. Add that, or drop them."
            )
        with explaining_gpu_faults(), ExitStack() as stack:
            device = str(options.get("device", "auto"))
            cluster = _cluster(where, slurm, device, stack) if where else placement().cluster
            stack.callback(_placement.reset, _placement.set(Placement(device, cluster)))
            return workflow(*arguments, **options)

    return placed


def _cluster(where: Any, slurm: Any, device: str, stack: ExitStack) -> Cluster:
    try:
        from pylorus.engine.jobs.cluster import Cluster
    except ModuleNotFoundError as error:
        raise PylorusError(
            f"--cluster needs {error.name}: install Pylorus with its extra, as pylorus[cluster]."
        ) from None
    return Cluster(where, slurm, device, stack)
