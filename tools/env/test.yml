# What the end-to-end tests import. `make python` gives a launcher for it.
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pytest 9.1.*
  - numpy 2.5.*
  - pandas 3.0.*
  - pyarrow 25.0.*
  - scikit-learn 1.9.*
  - safetensors 0.8.*
