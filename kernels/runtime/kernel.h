// The contract between a kernel and the code that binds and runs it.
//
// Sources that are compiled once per instruction set include this header, so it defines no inline
// function: the linker would keep one copy of it, perhaps the one that this CPU cannot run.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sparkdl {

using Index = std::ptrdiff_t;

constexpr int max_rank = 8;
constexpr int max_phases = 3;
constexpr Index max_elements = Index{1} << 33;

enum class Type : int { float32, float64, int64, int8 };

// A caller's array. Strides count elements.
struct Array {
  void* data;
  Type type;
  bool writable;
  int rank;
  Index shape[max_rank];
  Index strides[max_rank];
};

// A call's named arguments. Asking for one that is missing or of another kind throws.
class Arguments {
 public:
  virtual ~Arguments();
  virtual bool has(const char* name) const = 0;
  virtual const Array& array(const char* name) const = 0;
  virtual Index count(const char* name) const = 0;
  virtual double number(const char* name, Index position = 0) const = 0;
  virtual Index threads() const = 0;  // for sharing out work, never for ordering a sum
};

// Throws std::invalid_argument, "<name> <complaint>", unless the condition holds.
void require(bool condition, const char* name, const char* complaint);

// The product of two sizes, refused past `max_elements` so that no offset can overflow.
Index checked_product(Index a, Index b);

// Whether this CPU has AVX512-BF16, and the compiler knew of it.
bool has_bf16();

struct Range {
  Index begin, end;
};

// Both areas are aligned to a cache line, and hold garbage when a kernel starts.
struct Scratch {
  void* shared;  // seen by every thread, and kept from one phase to the next
  void* own;     // this thread's alone
};

// An operation bound to its arrays. The constructor checks every size and plans; `run` allocates
// nothing and cannot fail. Phases run in order, and the items of one phase in any order.
// No bit of a result may depend on the number of threads, or on how items are cut into ranges.
class Kernel {
 public:
  Kernel();
  Kernel(const Kernel&) = delete;
  virtual ~Kernel();
  virtual void run(int phase, Range items, Scratch scratch) const = 0;

  Index items[max_phases];
  Index grain[max_phases];  // items that are worth starting a range for, if threads have work
  Index shared_bytes;
  Index own_bytes;
};

using Factory = Kernel* (*)(const Arguments&);

// A row of a family's table of kernels. A row without a name ends the table.
struct Entry {
  const char* name;
  Factory float32;
  Factory float64;
};

}  // namespace sparkdl
