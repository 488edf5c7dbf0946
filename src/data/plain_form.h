#pragma once

#include <arrow/array/array_base.h>
#include <arrow/compute/cast.h>
#include <arrow/type.h>

namespace bivy::data {

/// A file's column, checked, and as a Chunk has it. For source files only.
inline arrow::Result<std::shared_ptr<arrow::Array>> in_plain_form(const std::shared_ptr<arrow::Array>& column) {
  std::shared_ptr<arrow::DataType> type = column->type();
  if (type->id() == arrow::Type::DICTIONARY) type = static_cast<const arrow::DictionaryType&>(*type).value_type();
  if (type->id() == arrow::Type::LARGE_STRING || type->id() == arrow::Type::STRING_VIEW) type = arrow::utf8();
  ARROW_RETURN_NOT_OK(column->ValidateFull());
  if (type->Equals(column->type())) return column;
  return arrow::compute::Cast(*column, type);
}

}  // namespace bivy::data
