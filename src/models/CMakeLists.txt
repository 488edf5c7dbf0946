find_package(absl REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
bivy_room(models PUBLIC bivy_exec bivy_features bivy_keyed absl::flat_hash_map
          PRIVATE bivy_cpu bivy_nn bivy_params bivy_xla ${XXHASH_LIBRARY}
          TEST bivy_cpu bivy_nn)
