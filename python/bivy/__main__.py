"""The `bivy` command and `python -m bivy`, which become the program that the package carries."""

import os
import signal
import sys

from bivy import _locate
from bivy._errors import Error


def main() -> None:
    try:
        program = _locate.program()
    except Error as error:
        sys.exit(f"bivy: {error}")
    if sys.argv[1:] == ["--cmake-dir"]:
        print(program.parents[1] / "lib/cmake/bivy")
        return
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ["BIVY_OWN_PYTHON"] = sys.executable  # see src/launch/python.h
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
