#include "kernels/simd/int8/gemm.h"

#include <algorithm>

namespace troupe::simd {
namespace {

constexpr int64_t kRowBlockBytes = 16 * 1024;
constexpr int64_t kMaxSharedRows = 160;
// Staging and the last step of a run reach this far past their ends, at most.
constexpr int64_t kStagingSlack = 64;

bool MapsOneToOne(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.input == axis.output;
}

// A rough time for one row by all panels.
double RowNanoseconds(const Int8Panels& panels) {
  constexpr double kStepNs = 0.2;  // Of one vector.
  constexpr int64_t kStepsToFinish = 10;
  const int64_t vectors = panels.groups * DivideUp(panels.columns, panels.tiles->vector_columns);
  return kStepNs * static_cast<double>(vectors * (panels.steps + kStepsToFinish));
}

}  // namespace

Int8Gemm::Int8Gemm(Isa isa, const Int8Panels& panels, DType x, int64_t images, const Window& window)
    : isa_(isa),
      panels_(panels),
      window_(window),
      rows_(images * window[0].output * window[1].output * window[2].output),
      channels_(panels.groups * panels.k_size / (window[0].size * window[1].size * window[2].size)),
      input_pixel_bytes_(channels_ * static_cast<int64_t>(SizeOf(x))),
      is_dense_(std::ranges::all_of(window, MapsOneToOne)),
      shares_panels_(panels.groups == 1 && rows_ < panels.columns && rows_ <= kMaxSharedRows &&
                     (panels.count >= 4 || rows_ <= Gemm::kRowGrain)),
      block_rows_(MaxBlockRows()),
      blocks_(images, window, block_rows_) {
  const int64_t pixel_bytes = channels_ * panels.tiles->element_bytes();
  if (!is_dense_) {
    block_rows_ = blocks_.max_lines() * blocks_.max_columns();
    line_bytes_ = Covered(window[2], blocks_.max_columns()) * pixel_bytes;
    plane_bytes_ = Covered(window[1], blocks_.max_lines()) * line_bytes_;
    staged_bytes_ = RoundUp(window[0].size * plane_bytes_ + kStagingSlack, 64);
  } else if (limbs() > 1) {
    line_bytes_ = RoundUp(channels_, 16);
    staged_bytes_ = RoundUp(block_rows_ * (limbs() * line_bytes_ + 4), 64);
  } else if (x == DType::kInt8 || pixel_bytes != input_pixel_bytes_ ||
             panels.segment_size % panels.tiles->group != 0) {
    staged_bytes_ = RoundUp(block_rows_ * pixel_bytes + kStagingSlack, 64);
  }
  ListOffsets();
  // Few rows wait for the weights.
  const double total_ns =
      RowNanoseconds(panels) * static_cast<double>(std::max<int64_t>(limbs() * rows_, 4));
  item_ns_ =
      total_ns / static_cast<double>(shares_panels_ ? panels.count : std::max<int64_t>(items(), 1));
  item_ns_ = std::max(item_ns_, LeastStagingNs(staged_bytes_));
}

int64_t Int8Gemm::MaxBlockRows() const {
  if (shares_panels_) return RoundUp(std::max<int64_t>(rows_, 1), Gemm::kRowGrain);
  const int64_t row_bytes =
      limbs() * channels_ * panels_.tiles->element_bytes() * window_[1].stride * window_[2].stride;
  return std::clamp<int64_t>(kRowBlockBytes / row_bytes / Gemm::kRowGrain, 2, 16) * Gemm::kRowGrain;
}

void Int8Gemm::ListOffsets() {
  const auto& [depth, height, width] = window_;
  const int64_t pixel_bytes = channels_ * panels_.tiles->element_bytes();
  // Limbs are lines of one pixel.
  const int64_t columns = limbs() > 1 ? 1 : is_dense_ ? block_rows_ : blocks_.max_columns();
  row_offsets_.resize(limbs() * std::min(block_rows_, rows_));
  for (int64_t row = 0; row < std::ssize(row_offsets_); ++row) {
    row_offsets_[row] =
        row / columns * height.stride * line_bytes_ + row % columns * width.stride * pixel_bytes;
  }
  const int64_t segment_taps = panels_.segment_size * panels_.groups / channels_;
  step_offsets_.reserve(panels_.steps);
  for (int64_t tap = 0; tap < depth.size * height.size * width.size; tap += segment_taps) {
    const int64_t segment = tap / width.size / height.size * plane_bytes_ +
                            tap / width.size % height.size * height.dilation * line_bytes_ +
                            tap % width.size * width.dilation * pixel_bytes;
    for (int64_t step = 0; step < panels_.segment_steps; ++step)
      step_offsets_.push_back(segment + 4 * step);
  }
}

void Int8Gemm::Multiply(KernelContext& context, const Int8Product& product) const {
  if (shares_panels_) {
    std::byte* const scratch = context.scratch();
    return ForEachBlock(product, 0, items(), scratch, [&](int64_t first_row, Int8Rows rows) {
      panels_.SumRows(rows, scratch + staged_bytes_);
      context.ParallelFor(panels_.count, item_ns_, [&](int64_t begin, int64_t end) {
        MultiplyPanels(product, first_row, rows, 0, {begin, end});
      });
    });
  }
  const auto multiply = [&](int64_t begin, int64_t end, std::byte* staged) {
    ForEachBlock(product, begin, end, staged, [&](int64_t first_row, Int8Rows rows) {
      for (int64_t group = 0; group < panels_.groups; ++group) {
        panels_.SumRows(rows, staged + staged_bytes_);
        MultiplyPanels(product, first_row, rows, group, {0, panels_.count});
        rows.data += channels_ / panels_.groups * panels_.tiles->element_bytes();
      }
    });
  };
  context.ParallelForWithScratch(items(), item_ns_, staging_bytes(), multiply);
}

void Int8Gemm::ForEachBlock(const Int8Product& product, int64_t begin, int64_t end,
                            std::byte* staged, Visit visit) const {
  Int8Rows rows = {.data = staged,
                   .row_offsets = row_offsets_.data(),
                   .step_offsets = step_offsets_,
                   .segment_steps = panels_.segment_steps,
                   .zero = product.input.zero,
                   .scale = product.input.scale};
  if (!is_dense_) {
    return blocks_.ForEach(begin, end, [&](const PixelBlock& block) {
      StageWindows(product, block, staged);
      rows.count = block.pixels();
      visit(block.first_pixel, rows);
    });
  }
  begin *= Gemm::kRowGrain;
  end = std::min(end * Gemm::kRowGrain, rows_);
  const int64_t block = end - begin <= block_rows_
                            ? block_rows_
                            : EvenPiece(end - begin, block_rows_, Gemm::kRowGrain);
  for (int64_t row = begin; row < end; row += block) {
    StageRows(product, row, std::min(block, end - row), staged, rows);
    visit(row, rows);
  }
}

void Int8Gemm::StageRows(const Int8Product& product, int64_t first, int64_t count,
                         std::byte* staged, Int8Rows& rows) const {
  const std::byte* from = product.x + first * input_pixel_bytes_;
  rows.count = limbs() * count;
  if (product.row_scales != nullptr) {
    rows.row_zeros = product.row_zeros + first;
    rows.row_scales = product.row_scales + first;
  }
  if (limbs() > 1) {
    auto* units = reinterpret_cast<float*>(staged + rows.count * line_bytes_);
    panels_.tiles->split(reinterpret_cast<const float*>(from), count, channels_, staged,
                         line_bytes_, units);
    rows.zero = kLimbZero;
    rows.units = units;
  } else if (staged_bytes_ > 0) {
    panels_.tiles->stage(from, 0, count * channels_, 0, product.input, staged);
  } else {
    rows.data = from;
  }
}

void Int8Gemm::StageWindows(const Int8Product& product, const PixelBlock& block,
                            std::byte* staged) const {
  const auto& [depth, height, width] = window_;
  const int64_t columns = Covered(width, block.columns.size());
  const int64_t left = width.Source(block.columns.begin, 0);
  const int64_t before = std::clamp<int64_t>(-left, 0, columns);
  const int64_t inside = std::clamp(width.input - left, before, columns) - before;
  const int64_t top = height.Source(block.lines.begin, 0);
  for (int64_t tap = 0; tap < depth.size; ++tap) {
    const int64_t z = depth.Source(block.plane, tap);
    std::byte* to = staged + tap * plane_bytes_;
    for (int64_t y = top; y < top + Covered(height, block.lines.size()); ++y, to += line_bytes_) {
      const bool is_padding =
          inside == 0 || z < 0 || z >= depth.input || y < 0 || y >= height.input;
      const int64_t line = (block.image * depth.input + z) * height.input + y;
      const int64_t pixel = is_padding ? 0 : line * width.input + left + before;
      const int64_t count = is_padding ? 0 : inside;
      panels_.tiles->stage(product.x + pixel * input_pixel_bytes_, before * channels_,
                           count * channels_, (columns - before - count) * channels_, product.input,
                           to);
    }
  }
}

void Int8Gemm::MultiplyPanels(const Int8Product& product, int64_t first_row, const Int8Rows& rows,
                              int64_t group, WindowAxis::Range panels) const {
  Int8PanelProduct part = {.rows = rows, .out = product.out, .quantization = product.quantization};
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const int64_t column = group * panels_.columns + panel * panels_.width;
    part.panel = product.packed + panels_.Offset(group, panel);
    part.columns = panels_.ColumnsOf(panel);
    if (product.bytes != nullptr) {
      part.bytes = product.bytes + first_row * product.out.stride + column;
    } else {
      part.out = product.out.At(first_row, column);
    }
    panels_.tiles->multiply(part);
    if (product.bytes == nullptr)
      FinishActivation(isa_, part.out, rows.count / limbs(), part.columns);
  }
}

}  // namespace troupe::simd
