# The linters, kept apart so that building does not download them.
channels:
  - conda-forge
dependencies:
  - clang-tools 21.*
  - clangxx 21.*
  - ruff
  - mypy
