#ifndef TROUPE_ACTOR_BASE_INTRUSIVE_LIST_H_
#define TROUPE_ACTOR_BASE_INTRUSIVE_LIST_H_

namespace troupe::actor {

template <class T>
struct ListLinks {
  T* previous = nullptr;
  T* next = nullptr;
};

// A list of objects that carry their own links, so that it never allocates. It does not own them.
template <class T, ListLinks<T> T::*kLinks>
class IntrusiveList {
 public:
  bool empty() const { return front_ == nullptr; }
  T* front() const { return front_; }
  T* back() const { return back_; }

  void PushBack(T& item) { InsertAfter(back_, item); }

  // A null `previous` means the front.
  void InsertAfter(T* previous, T& item) {
    T*& link = previous != nullptr ? (previous->*kLinks).next : front_;
    item.*kLinks = {previous, link};
    (link != nullptr ? (link->*kLinks).previous : back_) = &item;
    link = &item;
  }

  void Remove(T& item) {
    const auto [previous, next] = item.*kLinks;
    (previous != nullptr ? (previous->*kLinks).next : front_) = next;
    (next != nullptr ? (next->*kLinks).previous : back_) = previous;
  }

  // `visit` may remove the item that it is given.
  template <class Visit>
  void ForEach(Visit visit) const {
    for (T* item = front_; item != nullptr;) {
      T* const next = (item->*kLinks).next;
      visit(*item);
      item = next;
    }
  }

 private:
  T* front_ = nullptr;
  T* back_ = nullptr;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_INTRUSIVE_LIST_H_
