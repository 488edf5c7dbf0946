# The compiler and every library that Bivy links. `make` installs them into a user cache.
channels:
  - conda-forge
dependencies:
  - gxx 14.*
  - sysroot_linux-64 2.28.*
  - cmake
  - ninja
  - ccache
  - pkg-config
  - onednn 3.13.* threadpool*
  - libhwy
  - libarrow 25.*
  - libarrow-compute 25.*
  - libparquet 25.*
  - libgrpc
  - ucx 1.22.*
  - asio
  - openssl
  - cli11
  - tomlplusplus
  - nlohmann_json
  - gtest
  - gmock
  - fmt
