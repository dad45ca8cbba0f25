#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ge {

// A list of plain items whose first few lie within its owner. Walking a large graph is bound by
// cache misses, and every separate allocation is another.
template <class T, uint32_t kInline>
class InlineList {
 public:
  InlineList() = default;
  InlineList(const InlineList&) = delete;
  InlineList& operator=(const InlineList&) = delete;
  ~InlineList() { Release(); }

  std::span<const T> items() const { return {data_, size_}; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T item) {
    if (size_ == capacity_) Grow();
    data_[size_++] = item;
  }
  void pop_back() { --size_; }

 private:
  void Grow() {
    T* larger = new T[size_t{2} * capacity_];
    std::copy_n(data_, size_, larger);
    Release();
    data_ = larger;
    capacity_ *= 2;
  }
  void Release() {
    if (data_ != first_) delete[] data_;
  }

  T* data_ = first_;
  uint32_t size_ = 0;
  uint32_t capacity_ = kInline;
  T first_[kInline];
};

}  // namespace ge
