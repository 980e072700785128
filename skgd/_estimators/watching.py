"""Show each step to scikit-learn's callbacks and to the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from skgd._fitting import Fit
from skgd.solvers.descend import Descent

Watch = Callable[[Descent], bool]


class Watchers:
    """Whoever watches one fit. Making this tells the callbacks that the fit begins."""

    def __init__(self, estimator: Any, X: Any, y: Any, **metadata: Any) -> None:
        self.estimator, self.context = estimator, None
        if getattr(estimator, "_skl_callbacks", None):
            self.context = estimator._init_callback_context(max_subtasks=None)
            shared = {"estimator": estimator, "X": X, "y": y}
            self._begin, self._end = (
                shared | {"metadata": m} for m in _routed(estimator, metadata)
            )
            self.context.call_on_fit_task_begin(**self._begin)

    @contextmanager
    def watching(self, conclude: Callable[[Descent], Fit]) -> Iterator[Watch | None]:
        """Yield what to call after each step; None if nobody watches, to keep steps cheap."""
        estimator = self.estimator
        with ExitStack() as stack:
            watches = []
            if estimator.verbose:
                bar = _progress_bar(type(estimator).__name__, estimator.max_iter)
                watches.append(stack.enter_context(bar))
            if self.context:
                watches.append(partial(self._step, self.context, conclude))
            yield (lambda descent: any(watch(descent) for watch in watches)) if watches else None

    def end(self, fit: Fit) -> None:
        if self.context:
            self.context.call_on_fit_task_end(reconstruction_attributes={"_fit": fit}, **self._end)

    def _step(self, context: Any, conclude: Callable[[Descent], Fit], descent: Descent) -> bool:
        step = context.subcontext(task_name="step")
        step.call_on_fit_task_begin(**self._begin)
        return step.call_on_fit_task_end(
            reconstruction_attributes=lambda: {"_fit": conclude(descent)}, **self._end
        )


def _routed(estimator: Any, metadata: dict[str, Any]) -> tuple[Any, Any]:
    """Return what the callbacks get at the begin and at the end of a task."""
    given = {name: value for name, value in metadata.items() if value is not None}
    # From scikit-learn 1.10 on, an estimator routes metadata to its callbacks.
    routes = isinstance(estimator.get_metadata_routing(), MetadataRouter)
    if routes and get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", **given).callback
        return routed.on_fit_task_begin, routed.on_fit_task_end
    weights = {name: given[name] for name in given if name == "sample_weight"} or None
    return weights, weights


@contextmanager
def _progress_bar(title: str, max_iter: int) -> Iterator[Watch]:
    from rich.console import Console
    from rich.progress import Progress

    # In a notebook rich would need ipywidgets; a line that rewrites itself needs nothing.
    console = Console(force_jupyter=False, force_terminal=Console().is_jupyter or None)
    columns: Any = (
        *Progress.get_default_columns(),
        "step {task.completed}, loss {task.fields[loss]}",
    )
    with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(title, total=max_iter, loss="")

        def watch(descent: Descent) -> bool:
            bar.update(task, advance=1, loss=f"{descent.point.value:.6g}")
            return False

        yield watch
        bar.update(task, total=bar.tasks[0].completed)
