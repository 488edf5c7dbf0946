#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/table_file.h"

namespace bivy::data {

/// Cuts the rows of a text file into pieces. A file large enough to cut is read through once, since only that shows
/// which line ends are inside quotes.
std::vector<Piece> csv_pieces(const TableFile& file, int64_t piece_bytes);

std::unique_ptr<Reader> read_csv(const TableFile& file, const Piece& piece, Projection projection);

}  // namespace bivy::data
