#include "executor/generation/page_cache.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_set.h"
#include "graph/base/status.h"

namespace troupe {

absl::Status PageCache::CheckRoom(int64_t own, int64_t others) const {
  if (own + others > max_pages_)
    return absl::ResourceExhaustedError("the generator's cache is full");
  const int64_t change =
      (own + others - used_pages() - kept_pages()) * Allocator::FootprintOf(page_bytes_);
  // Steps and other requests need half of the engine's memory, so only a lone sequence takes more.
  if (others > 0 ? allocator_->IsUnderPressure(change) : allocator_->WouldRunOut(change)) {
    return absl::ResourceExhaustedError(Cat("the engine has no memory for ", own, " pages of ",
                                            page_bytes_, " bytes (max_request_bytes)"));
  }
  return absl::OkStatus();
}

absl::Status PageCache::CouldGrow(const Table& table, int64_t tokens,
                                  absl::Span<const Table* const> staying) const {
  absl::flat_hash_set<const std::byte*> others;
  for (const Table* other : staying)
    others.insert(other->addresses_.begin(), other->addresses_.end());
  for (const std::byte* page : table.addresses_) others.erase(page);
  return CheckRoom(PagesFor(tokens), std::ssize(others));
}

absl::Status PageCache::Grow(Table& table, int64_t tokens) {
  const int64_t pages = PagesFor(tokens);
  if (pages <= table.size()) return absl::OkStatus();
  TROUPE_RETURN_IF_ERROR(CheckRoom(pages, used_pages() - table.size()));
  // With these, Put cannot fail and leave a page without an owner.
  table.pages_.reserve(std::bit_ceil(static_cast<size_t>(pages)));
  table.addresses_.reserve(table.pages_.capacity());
  while (table.size() < pages) {
    TROUPE_ASSIGN_OR_RETURN(const Handle page, BlankPage());
    Put(page, table, table.size());
  }
  return absl::OkStatus();
}

// The memory of a page that is freed here waits in the allocator's pool for the next.
absl::StatusOr<PageCache::Handle> PageCache::BlankPage() {
  if (used_pages() + kept_pages() == max_pages_) FreeOldestKept();
  RelievePressure(Allocator::FootprintOf(page_bytes_));
  TROUPE_ASSIGN_OR_RETURN(Allocator::Buffer memory, allocator_->Allocate(page_bytes_));
  return kept_.insert(kept_.end(), {std::move(memory)});
}

// A page is of no use without those before it, so the last is the first to go.
void PageCache::Release(Table& table) {
  std::for_each(table.pages_.rbegin(), table.pages_.rend(), [&](Handle page) { Drop(page); });
  table = {};
}

int64_t PageCache::TakePublished(Table& table, absl::Span<const int64_t> tokens, int64_t computed) {
  for (int64_t index = computed / kPageTokens; index < std::ssize(tokens) / kPageTokens; ++index) {
    const auto found = published_.find(KeyOf(table, tokens, index));
    if (found == published_.end()) break;
    table.pages_.reserve(tokens.size() / kPageTokens);
    table.addresses_.reserve(table.pages_.capacity());
    Put(found->second, table, index);
    computed = (index + 1) * kPageTokens;
  }
  return computed;
}

// If another sequence was first, its page has the same bits, and replaces this one's.
void PageCache::Publish(Table& table, absl::Span<const int64_t> tokens, int64_t computed) {
  for (int64_t index = computed / kPageTokens; index < std::ssize(tokens) / kPageTokens; ++index) {
    const Handle page = table.pages_[index];
    const auto [entry, is_new] = published_.try_emplace(KeyOf(table, tokens, index), page);
    if (is_new) {
      page->serial = ++last_serial_;
      page->key = entry->first;
    } else {
      Put(entry->second, table, index);
    }
  }
}

void PageCache::RelievePressure(int64_t wanted_bytes) {
  while (!kept_.empty() && allocator_->IsUnderPressure(wanted_bytes)) FreeOldestKept();
}

void PageCache::FreeKept() {
  while (!kept_.empty()) FreeOldestKept();
}

PageCache::Key PageCache::KeyOf(const Table& table, absl::Span<const int64_t> tokens,
                                int64_t index) {
  Key key = {index > 0 ? table.pages_[index - 1]->serial : 0, {}};
  std::ranges::copy(tokens.subspan(index * kPageTokens, kPageTokens), key.second.begin());
  return key;
}

void PageCache::Put(Handle page, Table& table, int64_t index) {
  if (page->users++ == 0) used_.splice(used_.end(), kept_, page);
  if (index == table.size()) {
    table.pages_.push_back(page);
    table.addresses_.push_back(page->memory.get());
    return;
  }
  Drop(std::exchange(table.pages_[index], page));
  table.addresses_[index] = page->memory.get();
}

void PageCache::Drop(Handle page) {
  if (--page->users > 0) return;
  if (page->serial != 0) {
    kept_.splice(kept_.end(), used_, page);
  } else {
    used_.erase(page);
  }
}

void PageCache::FreeOldestKept() {
  published_.erase(kept_.front().key);
  kept_.pop_front();
}

}  // namespace troupe
