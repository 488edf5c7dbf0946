#pragma once

#include "models/model.h"

namespace bivy::models::swivel {

/// How the rows, or the columns, of a matrix are dealt into blocks. They are sorted by frequency, so dealing them in
/// turn gives each block common and rare ones alike.
struct Axis {
  Axis(int64_t count, int64_t most_in_block)
      : size(count), blocks((count + most_in_block - 1) / most_in_block), width((count + blocks - 1) / blocks) {}

  int64_t block_of(int64_t id) const { return id % blocks; }
  int64_t position_of(int64_t id) const { return id / blocks; }
  /// A block's last position may be vacant. Its id is then `size` or more.
  int64_t id_at(int64_t block, int64_t position) const { return (position * blocks) + block; }

  int64_t size;
  int64_t blocks;
  int64_t width;
};

/// A matrix cut into shards: one for each block of rows and block of columns, numbered row by row.
struct Grid {
  Grid(const Vocabulary& vocabulary, int64_t shard)
      : rows(std::ssize(vocabulary.rows), shard), columns(std::ssize(vocabulary.of_columns()), shard) {}

  int64_t shards() const { return rows.blocks * columns.blocks; }
  int64_t cells_in_shard() const { return rows.width * columns.width; }
  /// Numbers the cells of a block of rows, shard by shard.
  int64_t place_of(int64_t row, int64_t column) const {
    return (columns.block_of(column) * cells_in_shard()) + (rows.position_of(row) * columns.width) +
           columns.position_of(column);
  }

  Axis rows;
  Axis columns;
};

}  // namespace bivy::models::swivel
