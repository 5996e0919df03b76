#ifndef TROUPE_ACTOR_BASE_INTRUSIVE_HEAP_H_
#define TROUPE_ACTOR_BASE_INTRUSIVE_HEAP_H_

#include <utility>

namespace troupe::actor {

template <class T>
struct HeapLinks {
  T* first_child = nullptr;
  T* next_sibling = nullptr;
  T* previous = nullptr;  // The sibling before, or the parent of a first child.
};

// A pairing heap of objects that carry their own links: it never allocates, and any item can be
// removed in amortised logarithmic time. `a.Precedes(b)` orders them. It does not own them.
template <class T, HeapLinks<T> T::*kLinks>
class IntrusiveHeap {
 public:
  bool empty() const { return top_ == nullptr; }
  T* top() const { return top_; }

  void Push(T& item) {
    item.*kLinks = {};
    top_ = Meld(top_, &item);
  }

  void Remove(T& item) {
    const auto [first_child, next_sibling, previous] = item.*kLinks;
    if (&item == top_) {
      top_ = nullptr;
    } else {
      HeapLinks<T>& before = previous->*kLinks;
      (before.first_child == &item ? before.first_child : before.next_sibling) = next_sibling;
      if (next_sibling != nullptr) (next_sibling->*kLinks).previous = previous;
    }
    top_ = Meld(top_, MeldSiblings(first_child));
  }

  // Whether any item satisfies `predicate`. It takes linear time, and no stack.
  template <class Predicate>
  bool Any(Predicate predicate) const {
    for (const T* item = top_; item != nullptr; item = NextInPreorder(item)) {
      if (predicate(*item)) return true;
    }
    return false;
  }

 private:
  const T* NextInPreorder(const T* item) const {
    if ((item->*kLinks).first_child != nullptr) return (item->*kLinks).first_child;
    while (item != top_ && (item->*kLinks).next_sibling == nullptr) {
      // Back along the siblings to the first, whose previous is the parent.
      while (((item->*kLinks).previous->*kLinks).first_child != item)
        item = (item->*kLinks).previous;
      item = (item->*kLinks).previous;
    }
    return item != top_ ? (item->*kLinks).next_sibling : nullptr;
  }

  static T* Meld(T* a, T* b) {
    if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
    if (b->Precedes(*a)) std::swap(a, b);
    T* const displaced = std::exchange((a->*kLinks).first_child, b);
    if (displaced != nullptr) (displaced->*kLinks).previous = b;
    (b->*kLinks).next_sibling = displaced;
    (b->*kLinks).previous = a;
    return a;
  }

  // In pairs from the left, then the pairs from the right: that is what bounds the cost.
  static T* MeldSiblings(T* siblings) {
    const auto pop = [](T*& list) {
      return list != nullptr ? std::exchange(list, (list->*kLinks).next_sibling) : nullptr;
    };
    T* pairs = nullptr;
    while (T* const first = pop(siblings)) {
      T* const pair = Meld(first, pop(siblings));
      (pair->*kLinks).next_sibling = std::exchange(pairs, pair);
    }
    T* all = nullptr;
    while (T* const pair = pop(pairs)) all = Meld(all, pair);
    return all;
  }

  T* top_ = nullptr;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_INTRUSIVE_HEAP_H_
