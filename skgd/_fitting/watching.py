"""Show each step to scikit-learn's callbacks and to the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from skgd.solvers._descend import Descent

Watch = Callable[[Descent], bool]


@contextmanager
def progress_bar(title: str, max_iter: int) -> Iterator[Watch]:
    from rich.console import Console
    from rich.progress import Progress

    # In a notebook rich would need ipywidgets; a line that rewrites itself needs nothing.
    console = Console(force_jupyter=False, force_terminal=Console().is_jupyter or None)
    columns = (*Progress.get_default_columns(), "step {task.completed}, loss {task.fields[loss]}")
    with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(title, total=max_iter, loss="")

        def watch(descent: Descent) -> bool:
            bar.update(task, advance=1, loss=f"{descent.point.value:.6g}")
            return False

        yield watch
        bar.update(task, total=bar.tasks[0].completed)


def step_hooks(context: Any, attributes: Callable[[Descent], Any], **arguments: Any) -> Watch:
    """Report each step as a subtask of `context`."""

    def watch(descent: Descent) -> bool:
        step = context.subcontext(task_name="step")
        step.call_on_fit_task_begin(**arguments)
        return step.call_on_fit_task_end(
            reconstruction_attributes=lambda: attributes(descent), **arguments
        )

    return watch
