"""`bivy check`, from Python."""

from __future__ import annotations

from typing import Any

from bivy._engine import Engine
from bivy._options import WORKER_OPTIONS, flatten
from bivy._screen import Screen
from bivy._spark_session import active_context
from bivy._spark_tasks import SparkTasks
from bivy._staging import Stage


def check(data: Any = None, *, verbose: bool = True, **options: Any) -> dict[str, Any]:
    """Starts two workers, and gives what `bivy check --json` prints: `passed`, and a list of `findings`.

    `data` is what they should be able to read. `options` are `out`, a run folder that they should be able to write to,
    and those that choose workers, such as `on`.
    """
    with Stage() as stage, SparkTasks() as tasks, Engine() as engine:
        screen = Screen(verbose, stage.reword)
        request = {
            "options": flatten(
                options, stage, ("out", "threads", "transport", "device", "table", "csv", *WORKER_OPTIONS)
            ),
            "data": [] if data is None else stage.paths(data),
            "columns": screen.columns,
            "has_spark_session": bool(active_context()),
        }
        return dict(engine.ask("check_cluster", None, tasks.listener(screen), **request).result)
