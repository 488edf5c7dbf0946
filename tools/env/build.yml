# The compiler and every library that Bivy links. `make` installs them into a user cache.
channels:
  - conda-forge
dependencies:
  - gxx 14.4.*
  - sysroot_linux-64 2.28.*  # provision.sh puts in the machine's own architecture
  - cmake 4.4.*
  - ninja 1.13.*
  - ccache 4.14.*
  - pkg-config 0.29.*
  - onednn 3.13.* threadpool*
  - libhwy 1.4.*
  - libarrow 25.0.* *cpu
  - libarrow-compute 25.0.*
  - libparquet 25.0.*
  - libgrpc 1.82.*
  - libonnx 1.22.*
  - ucx 1.22.*
  - asio 1.36.*
  - openssl 3.6.*
  - libcurl 8.*
  - pugixml 1.15.*
  - eigen 3.4.*
  - xxhash 0.8.*
  - cli11 2.7.*
  - tomlplusplus 3.3.*
  - nlohmann_json 3.12.*
  - gtest 1.17.*
  - gmock 1.17.*
  - fmt 12.2.*
