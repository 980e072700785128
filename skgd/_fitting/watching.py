"""Show each step to scikit-learn's callbacks and to the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from skgd.solvers._descend import Descent

Watch = Callable[[Descent], bool]


class Hooks:
    """One fit's callback context. Making it tells the callbacks that the fit begins."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self.estimator = estimator
        self.arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self.context = estimator._init_callback_context(max_subtasks=None)
        self.context.call_on_fit_task_begin(**self.arguments)

    def step(self, attributes: Callable[[Descent], Any], descent: Descent) -> bool:
        step = self.context.subcontext(task_name="step")
        step.call_on_fit_task_begin(**self.arguments)
        lazy = partial(attributes, descent)
        return step.call_on_fit_task_end(reconstruction_attributes=lazy, **self.arguments)

    def end(self, attributes: dict[str, Any]) -> None:
        self.context.call_on_fit_task_end(reconstruction_attributes=attributes, **self.arguments)


@contextmanager
def watching(hooks: Hooks, attributes: Callable[[Descent], Any]) -> Iterator[Watch | None]:
    """Yield what to call after each step; None if nobody is watching, which keeps steps cheap."""
    estimator = hooks.estimator
    with ExitStack() as stack:
        watches = []
        if estimator.verbose:
            bar = _progress_bar(type(estimator).__name__, estimator.max_iter)
            watches.append(stack.enter_context(bar))
        if getattr(estimator, "_skl_callbacks", None):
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
