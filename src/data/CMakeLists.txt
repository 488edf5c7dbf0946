find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_library(ICONV_LIBRARY iconv REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
bivy_room(data
          PUBLIC bivy_base
          PRIVATE Arrow::arrow_shared Parquet::parquet_shared ${ICONV_LIBRARY} ${XXHASH_LIBRARY}
          TEST Arrow::arrow_shared Parquet::parquet_shared)
