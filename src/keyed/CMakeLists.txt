find_package(absl REQUIRED)
bivy_room(keyed PUBLIC bivy_nn PRIVATE absl::flat_hash_map absl::flat_hash_set)

# As in features.
if(BIVY_SANITIZE)
  target_compile_options(bivy_keyed PRIVATE -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
endif()
