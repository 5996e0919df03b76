#include "kernels/simd/tiling/work_grid.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/simd/tiling/pixel_blocks.h"
#include "test/support/check.h"
#include "test/support/tensors.h"

namespace troupe::test {
namespace {

using simd::Range;
using simd::WorkGrid;

TEST_CASE("Any cut of a grid's items covers each cell once, in a few rectangles for each range") {
  Random random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const int64_t rows = random.Int(0, random.Pick({9, 90, 900}));
    const int64_t columns = random.Int(0, random.Pick({3, 30, 300}) / (rows > 90 ? 10 : 1) + 1);
    const int64_t grain = random.Int(1, 8);
    const auto band = random.Pick<int64_t>({1, 24, 96, WorkGrid::kOneBand});
    CAPTURE(rows, columns, grain, band);
    const WorkGrid grid(rows, columns, grain, band);
    std::vector<int> visits(rows * columns);
    for (int64_t begin = 0, end = 0; begin < grid.items(); begin = end) {
      end = std::min(begin + random.Int(1, grid.items() / 3 + 1), grid.items());
      int rectangles = 0;
      grid.ForEachRectangle(begin, end, [&](Range down, Range across) {
        ++rectangles;
        REQUIRE((down.size() > 0 && across.size() > 0 && down.begin % grain == 0));
        REQUIRE((down.end <= rows && across.end <= columns));
        for (int64_t row = down.begin; row < down.end; ++row) {
          for (int64_t column = across.begin; column < across.end; ++column)
            ++visits[row * columns + column];
        }
      });
      CHECK(rectangles <= 5);
    }
    CHECK(std::ranges::count(visits, 1) == rows * columns);
  }
}

TEST_CASE("A grid is cut no finer than it takes to have enough items") {
  CHECK(WorkGrid(24 * 300, 5, 6, 24).items() == 300);
  CHECK(WorkGrid(24 * 100, 5, 6, 24).items() == 100 * 5);
  CHECK(WorkGrid(24 * 10, 5, 6, 24).items() == 10 * 5 * 4);
}

TEST_CASE("Half of the items are half of the rows, or with one band, half of the columns") {
  const auto first_half = [](const WorkGrid& grid) {
    std::vector<int64_t> bounds;
    grid.ForEachRectangle(0, grid.items() / 2, [&](Range rows, Range columns) {
      bounds.insert(bounds.end(), {rows.begin, rows.end, columns.begin, columns.end});
    });
    return bounds;
  };
  CHECK(first_half(WorkGrid(96, 6, 6, 24)) == std::vector<int64_t>{0, 48, 0, 6});
  CHECK(first_half(WorkGrid(96, 6, 6, WorkGrid::kOneBand)) == std::vector<int64_t>{0, 96, 0, 3});
}

TEST_CASE("Pixel blocks give each pixel of a range once, at its own coordinates") {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    CAPTURE(trial);
    Window window;
    const int64_t planes = window[0].output = random.Int(1, 2);
    const int64_t height = window[1].output = random.Int(1, 9);
    const int64_t width = window[2].output = random.Int(1, random.Pick({9, 120}));
    const simd::PixelBlocks blocks(/*images=*/2, window, /*max_pixels=*/48);
    const int64_t begin = random.Int(0, blocks.pixels() - 1);
    const int64_t end = random.Int(begin + 1, blocks.pixels());
    int64_t next = begin;
    blocks.ForEach({begin, end}, [&](const simd::PixelBlock& block) {
      REQUIRE(block.lines.size() <= blocks.max_lines());
      REQUIRE(block.columns.size() <= blocks.max_columns());
      block.ForEachLine([&](int64_t line, Range columns, int64_t pixel) {
        REQUIRE((pixel == next && columns.size() > 0 && columns.end <= width));
        REQUIRE(((block.image * planes + block.plane) * height + line) * width + columns.begin ==
                pixel);
        next += columns.size();
      });
    });
    CHECK(next == end);
  }
}

}  // namespace

}  // namespace troupe::test
