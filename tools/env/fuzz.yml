# libFuzzer, for `make fuzz`.
channels:
  - conda-forge
dependencies:
  - clangxx 22.1.*
  - compiler-rt 22.1.*
  - libstdcxx-devel_linux-64 14.4.*
  - libgcc-devel_linux-64 14.4.*
  - sysroot_linux-64 2.28.*
