#include "kernels/simd/tiling/work_grid.h"

#include <algorithm>
#include <cstdint>

#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {

WorkGrid::WorkGrid(int64_t rows, int64_t columns, int64_t row_grain, int64_t band_rows)
    : rows_(rows), columns_(columns), item_rows_(row_grain), column_items_(columns) {
  band_items_ = DivideUp(std::clamp<int64_t>(rows, 1, band_rows), row_grain);
  const int64_t bands = DivideUp(rows, band_items_ * row_grain);
  if (bands * columns >= kEnoughItems) {
    item_rows_ *= band_items_;
    band_items_ = 1;
  }
  if (bands >= kEnoughItems) column_items_ = std::min<int64_t>(columns, 1);
  // Without columns to alternate between, bands would only stop ranges from being joined.
  if (column_items_ == 1) band_items_ = 1;
  // A remainder of less than half an item joins the item before it.
  row_items_ = std::max((rows + item_rows_ / 2) / item_rows_, std::min<int64_t>(rows, 1));
  item_share_ = 1 / static_cast<double>(std::max<int64_t>(items(), 1));
}

WorkGrid::Rectangle WorkGrid::FirstRectangle(int64_t begin, int64_t end) const {
  const int64_t top = begin / (band_items_ * column_items_) * band_items_;
  const int64_t height = std::min(band_items_, row_items_ - top);
  const int64_t column = (begin - top * column_items_) / height;
  const int64_t row = (begin - top * column_items_) % height;
  const int64_t left = end - begin;

  // Both ranges count items.
  const auto rectangle = [&](Range down, Range across) -> Rectangle {
    return {{down.begin * item_rows_, down.end == row_items_ ? rows_ : down.end * item_rows_},
            {across.begin, across.end == column_items_ ? columns_ : across.end},
            down.size() * across.size()};
  };
  if (row > 0 || left < height) {  // Part of a column.
    return rectangle({top + row, top + std::min(height, row + left)}, {column, column + 1});
  }
  if (column > 0 || left < height * column_items_) {  // Whole columns of one band.
    return rectangle({top, top + height},
                     {column, std::min(column_items_, column + left / height)});
  }
  const int64_t bottom =
      end == items() ? row_items_ : top + left / (band_items_ * column_items_) * band_items_;
  return rectangle({top, bottom}, {0, column_items_});  // Whole bands.
}

}  // namespace troupe::simd
