"""usage: python -m bivy._transformers NAME_OR_FOLDER OUT. The program runs this for `hf:NAME_OR_FOLDER`."""

import sys

from bivy._errors import InputError


def _import(name: str, out: str) -> None:
    try:
        from transformers.utils import logging

        from bivy._transformers.importer import from_transformers
    except ModuleNotFoundError as error:
        raise InputError(
            f"hf: needs {error.name} in {sys.executable}. Run `pip install 'bivy[transformers]'`, "
            "or set BIVY_PYTHON to a Python that has it."
        ) from None
    logging.disable_progress_bar()
    from_transformers(name).save(out)


if __name__ == "__main__":
    try:
        _import(*sys.argv[1:])
    except InputError as refusal:
        print("bivy:", " ".join(str(refusal).split()), file=sys.stderr)
        sys.exit(2)
