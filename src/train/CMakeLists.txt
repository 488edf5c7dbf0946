find_package(tomlplusplus REQUIRED)
find_library(ICONV_LIBRARY iconv REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
bivy_room(train
          PUBLIC bivy_base bivy_data bivy_features
          PRIVATE tomlplusplus::tomlplusplus ${ICONV_LIBRARY} ${XXHASH_LIBRARY})
