# The linters, kept apart so that building does not download them.
channels:
  - conda-forge
dependencies:
  - clang-tools 22.1.*
  - clangxx 22.1.*
  - ruff 0.16.*
  - mypy 2.3.*
