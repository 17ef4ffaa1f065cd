// What a kernel's constructor uses to read its arguments, check them and keep its plan.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

template <class T>
struct Element;
template <>
struct Element<float> {
  static constexpr Type type = Type::float32;
  static constexpr bool written = true;
};
template <>
struct Element<double> {
  static constexpr Type type = Type::float64;
  static constexpr bool written = true;
};
template <>
struct Element<std::int64_t> {
  static constexpr Type type = Type::int64;
  static constexpr bool written = true;
};
template <>
struct Element<std::int8_t> {
  static constexpr Type type = Type::int8;
  static constexpr bool written = true;
};
template <class T>
struct Element<const T> : Element<T> {
  static constexpr bool written = false;
};

inline Index size_of(const Array& array) {
  Index size = 1;
  for (int axis = 0; axis < array.rank; ++axis) size = checked_product(size, array.shape[axis]);
  return size;
}

inline Index size_of(const Arguments& arguments, const char* name) {
  return size_of(arguments.array(name));
}

inline bool is_dense(const Array& array) {
  Index stride = 1;
  for (int axis = array.rank - 1; axis >= 0; stride *= array.shape[axis--]) {
    if (array.shape[axis] != 1 && array.strides[axis] != stride) return false;
  }
  return true;
}

// The shape of an array that must have `rank` axes, none of them empty.
inline const Index* shape_of(const Arguments& arguments, const char* name, int rank) {
  const Array& array = arguments.array(name);
  require(array.rank == rank && size_of(array) > 0, name, "has the wrong rank, or is empty");
  return array.shape;
}

// The first element of an array with any strides. Ask for a const T to read, a plain T to write.
template <class T>
T* strided(const Arguments& arguments, const char* name) {
  const Array& array = arguments.array(name);
  require(array.type == Element<T>::type, name, "has the wrong type");
  require(array.writable || !Element<T>::written, name, "is read-only");
  return static_cast<T*>(array.data);
}

// The same for a contiguous array of exactly `size` elements.
template <class T>
T* dense(const Arguments& arguments, const char* name, Index size) {
  const Array& array = arguments.array(name);
  require(size_of(array) == size, name, "has the wrong size");
  require(is_dense(array), name, "is not contiguous");
  return strided<T>(arguments, name);
}

template <class T>
T* optional(const Arguments& arguments, const char* name, Index size) {
  return arguments.has(name) ? dense<T>(arguments, name, size) : nullptr;
}

inline double number_or(const Arguments& arguments, const char* name, double otherwise) {
  return arguments.has(name) ? arguments.number(name) : otherwise;
}

inline bool flag(const Arguments& arguments, const char* name) {
  return number_or(arguments, name, 0) != 0;
}

inline Index integer(const Arguments& arguments, const char* name, Index position, Index least,
                     Index most = Index{1} << 30) {
  const double value = arguments.number(name, position);
  require(value >= least && value <= most, name, "is out of range");
  return static_cast<Index>(value);
}

// A list that a constructor fills and `run` only reads.
template <class T>
class Table {
 public:
  Table() = default;
  Table(const Table&) = delete;
  ~Table() { delete[] data_; }

  void reserve(Index capacity) {
    delete[] data_;
    data_ = nullptr;
    data_ = new T[capacity]();
    size_ = 0;
  }
  T& append() { return data_[size_++]; }

  Index size() const { return size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](Index i) const { return data_[i]; }
  T& operator[](Index i) { return data_[i]; }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
};

// Fills `table` with 0, step, 2 step...
inline void count_by(Table<Index>& table, Index count, Index step) {
  table.reserve(count);
  for (Index i = 0; i < count; ++i) table.append() = i * step;
}

// Flat arrays are shared among threads in blocks of this many elements.
constexpr Index flat_block = 4096;

constexpr Range flat_elements(Range blocks, Index size) {
  return {blocks.begin * flat_block, min(blocks.end * flat_block, size)};
}

template <class Bound>
Kernel* make(const Arguments& arguments) {
  return new Bound(arguments);
}

// A table's row for `Bound<T>`, and for `Bound<T, Variant>`.
template <template <class> class Bound>
constexpr Entry entry(const char* name) {
  return {name, make<Bound<float>>, make<Bound<double>>};
}

template <template <class, class> class Bound, class Variant>
constexpr Entry entry(const char* name) {
  return {name, make<Bound<float, Variant>>, make<Bound<double, Variant>>};
}

}  // namespace sparkdl::SPARKDL_ISA
