find_package(absl REQUIRED)
find_package(Arrow REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
bivy_room(features
          PUBLIC bivy_base bivy_data
          PRIVATE Arrow::arrow_shared absl::flat_hash_map absl::flat_hash_set absl::strings absl::time ${XXHASH_LIBRARY}
          TEST Arrow::arrow_shared absl::flat_hash_map)
