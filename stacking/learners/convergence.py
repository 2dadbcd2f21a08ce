"""Per-thread recording of the warnings of solvers that do not converge.

Warning filters are process-wide, so a `catch_warnings` block in each fit would undo those of
concurrent fits. Instead, all fits share one handler, which finds the calling thread's recorder.
"""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any

import scipy

_recorded_messages: ContextVar[list[str] | None] = ContextVar("recorded_messages", default=None)


def _get_recorded_categories() -> tuple[type[Warning], ...]:
    from sklearn.exceptions import ConvergenceWarning

    # An ill-conditioned system, like an iteration limit, gives an inaccurate solution.
    return ConvergenceWarning, scipy.linalg.LinAlgWarning


class _SharedWarningHandler:
    """A context manager that replaces `warnings.showwarning` while any thread is inside it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._reference_count = 0
        self._exit_stack = ExitStack()
        self._show_other_warning = warnings.showwarning

    def __enter__(self) -> None:
        # Importing scikit-learn adds warning filters, which must outlast the block.
        categories = _get_recorded_categories()
        with self._lock:
            if self._reference_count == 0:
                if warnings.showwarning != self._show_warning:
                    self._show_other_warning = warnings.showwarning
                self._exit_stack.enter_context(warnings.catch_warnings())
                for category in categories:
                    warnings.simplefilter("always", category)
                warnings.showwarning = self._show_warning
            self._reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self._exit_stack.close()

    def _show_warning(
        self, message: Warning | str, category: type[Warning], *location: Any, **options: Any
    ) -> None:
        messages = _recorded_messages.get()
        if messages is not None and issubclass(category, _get_recorded_categories()):
            messages.append(str(message))
        else:
            self._show_other_warning(message, category, *location, **options)


_handler = _SharedWarningHandler()


@contextmanager
def record_convergence_warnings() -> Iterator[list[str]]:
    """Collect the messages of this thread's solver warnings, instead of showing them.

    If blocks are nested, only the innermost one receives a message.
    """
    messages: list[str] = []
    with _handler, _recorded_messages.set(messages):
        yield messages


def report_non_convergence(message: str) -> None:
    """Pass `message` to the enclosing `record_convergence_warnings` block, or else warn."""
    from sklearn.exceptions import ConvergenceWarning

    messages = _recorded_messages.get()
    if messages is None:
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    else:
        messages.append(message)


def summarise_convergence_warnings(messages: list[str]) -> str | None:
    """Return the first line of the last of `messages`, or None if there is none."""
    if not messages:
        return None
    return messages[-1].strip().partition("\n")[0].rstrip(":. ")
