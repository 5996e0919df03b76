#ifndef TROUPE_EXECUTOR_GENERATION_PAGE_CACHE_H_
#define TROUPE_EXECUTOR_GENERATION_PAGE_CACHE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "executor/memory/allocator.h"
#include "kernels/paged/pages.h"

namespace troupe {

// The pages of a generator. One thread at a time may use it.
//
// A page that is being filled belongs to one sequence. A full one never changes, and may be
// *published*: any sequence with the same tokens up to its end can then take it too. A published
// page that nobody uses is kept until its memory is wanted, the longest unused first.
class PageCache {
 private:
  // The serial number of the page before, or 0 for the first; and the page's own tokens.
  using Key = std::pair<uint64_t, std::array<int64_t, kPageTokens>>;

  struct Page {
    Allocator::Buffer memory;
    int64_t users = 0;
    uint64_t serial = 0;  // Unique among all pages that were ever published, and otherwise 0.
    Key key = {};
  };
  using Handle = std::list<Page>::iterator;

 public:
  // The pages of one sequence, which must be released before it is dropped.
  class Table {
   public:
    int64_t size() const { return std::ssize(pages_); }
    std::byte* const* addresses() const { return addresses_.data(); }

   private:
    friend class PageCache;

    std::vector<Handle> pages_;
    std::vector<std::byte*> addresses_;
  };

  PageCache(std::shared_ptr<Allocator> allocator, int64_t page_bytes, int64_t max_pages)
      : allocator_(std::move(allocator)), page_bytes_(page_bytes), max_pages_(max_pages) {}

  int64_t used_pages() const { return std::ssize(used_); }
  int64_t kept_pages() const { return std::ssize(kept_); }

  // Whether `table` could grow to so many tokens, if all other tables but `staying` were released.
  absl::Status CouldGrow(const Table& table, int64_t tokens,
                         absl::Span<const Table* const> staying) const;
  // Adds pages until the table has room for so many tokens. Kept pages make way only if that is
  // enough. It may have grown even if this fails.
  absl::Status Grow(Table& table, int64_t tokens);
  void Release(Table& table);

  // The table has the keys and values of the first `computed` of `tokens`. This takes the published
  // pages that come next, and returns how many tokens the table has then.
  int64_t TakePublished(Table& table, absl::Span<const int64_t> tokens, int64_t computed);
  // Publishes the pages that have been filled by going from `computed` tokens to all of `tokens`.
  void Publish(Table& table, absl::Span<const int64_t> tokens, int64_t computed);

  // Frees kept pages while the engine is short of memory, or would be with `wanted_bytes` less.
  void RelievePressure(int64_t wanted_bytes = 0);
  void FreeKept();

 private:
  static Key KeyOf(const Table& table, absl::Span<const int64_t> tokens, int64_t index);
  // Whether there is room for `own` pages of one table and `others` of other tables, and no more.
  absl::Status CheckRoom(int64_t own, int64_t others) const;
  absl::StatusOr<Handle> BlankPage();
  // `index` is that of a page to replace, or the table's size.
  void Put(Handle page, Table& table, int64_t index);
  void Drop(Handle page);
  void FreeOldestKept();

  const std::shared_ptr<Allocator> allocator_;
  const int64_t page_bytes_;
  const int64_t max_pages_;
  std::list<Page> used_;
  std::list<Page> kept_;  // The longest unused comes first.
  absl::flat_hash_map<Key, Handle> published_;
  uint64_t last_serial_ = 0;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_GENERATION_PAGE_CACHE_H_
