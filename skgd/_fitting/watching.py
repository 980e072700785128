"""Show each step to scikit-learn's callbacks and to the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from skgd.solvers._descend import Descent

Watch = Callable[[Descent], bool]


class Hooks:
    """One fit's callback context. Making it tells the callbacks that the fit begins."""

    def __init__(self, estimator: Any, X: Any, y: Any, **metadata: Any) -> None:
        self.estimator = estimator
        self.context = estimator._init_callback_context(max_subtasks=None)
        self.watched = bool(getattr(estimator, "_skl_callbacks", None))
        if self.watched:
            shared = {"estimator": estimator, "X": X, "y": y}
            at_begin, at_end = _routed(estimator, metadata)
            self._begin, self._end = shared | {"metadata": at_begin}, shared | {"metadata": at_end}
            self.context.call_on_fit_task_begin(**self._begin)

    def step(self, attributes: Callable[[Descent], Any], descent: Descent) -> bool:
        step = self.context.subcontext(task_name="step")
        step.call_on_fit_task_begin(**self._begin)
        return self._end_task(step, partial(attributes, descent))

    def end(self, attributes: dict[str, Any]) -> None:
        if self.watched:
            self._end_task(self.context, lambda: attributes)

    def _end_task(self, context: Any, attributes: Callable[[], dict[str, Any]]) -> bool:
        # scikit-learn sets these on a copy of the estimator. Setting them all at once leaves
        # nothing there of an earlier fit.
        return context.call_on_fit_task_end(
            reconstruction_attributes=lambda: {"__dict__": dict(attributes())}, **self._end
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


def unfitted(estimator: Any) -> Any:
    blank = copy(estimator)
    fitted = "_model", "_memory", "_stepping", "_schema", "_first_row"
    for name in [name for name in vars(blank) if name.endswith("_") or name in fitted]:
        delattr(blank, name)
    return blank


@contextmanager
def watching(hooks: Hooks, attributes: Callable[[Descent], Any]) -> Iterator[Watch | None]:
    """Yield what to call after each step; None if nobody is watching, which keeps steps cheap."""
    estimator = hooks.estimator
    with ExitStack() as stack:
        watches = []
        if estimator.verbose:
            bar = _progress_bar(type(estimator).__name__, estimator.max_iter)
            watches.append(stack.enter_context(bar))
        if hooks.watched:
            watches.append(partial(hooks.step, attributes))
        yield (lambda descent: any(watch(descent) for watch in watches)) if watches else None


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
