# What builds the crates in rust/. `make demo` does without it.
channels:
  - conda-forge
dependencies:
  - rust 1.96.*
  - gxx 14.4.*  # as in build.yml, so that it is downloaded once
  - sysroot_linux-64 2.28.*
