# What builds the jar for Spark and YARN. `make demo` does without it.
channels:
  - conda-forge
dependencies:
  - openjdk 17.*
  - maven 3.9.*
