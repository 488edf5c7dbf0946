# The older Spark that `make test-clusters` also runs.
channels:
  - conda-forge
dependencies:
  - python 3.11.*
  - pyspark 3.5.*
