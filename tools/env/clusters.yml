# The engines of `make test-clusters`, and what its tests import.
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pytest 9.1.*
  - pandas 2.*
  - pyarrow
  - scikit-learn 1.9.*
  - pyspark 4.1.*
  - distributed 2026.*
  - ray-core 2.54.*
  - openmpi 5.*
  - etcd
  - kubernetes-server 1.34.*
  - kubernetes-client 1.34.*
  - seaweedfs
  - bubblewrap
  - krb5
