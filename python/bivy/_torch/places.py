"""Finds the user's own line in a stack."""

import sysconfig
import traceback
from pathlib import Path

import torch

_PACKAGES = Path(torch.__file__).parents[1]
_OURS_AND_TORCH = (Path(torch.__file__).parent, Path(__file__).parent)


def _is_users(file: Path) -> bool:
    standard = file.is_relative_to(sysconfig.get_path("stdlib")) and not file.is_relative_to(_PACKAGES)
    return not (standard or file.name.startswith("<eval") or any(map(file.is_relative_to, _OURS_AND_TORCH)))


def users_line(stack: traceback.StackSummary) -> str | None:
    """The innermost, as in "net.py, line 12"."""
    frames = [frame for frame in stack if _is_users(Path(frame.filename))]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None
