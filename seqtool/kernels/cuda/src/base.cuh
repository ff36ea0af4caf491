// What every kernel uses. NVRTC has no standard headers.
//
// A kernel's parameters are pointers, i64 and double only: those are what Python's numbers become.

using i64 = long long;
using u64 = unsigned long long;

#define INLINE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
// Otherwise the assembler may spill registers, to fit more blocks on a multiprocessor.
#define LATTICE_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

template <class T>
INLINE T least(T a, T b) { return b < a ? b : a; }

template <class T>
INLINE T most(T a, T b) { return b > a ? b : a; }

INLINE int lane() { return threadIdx.x % WARP; }

// The widest access that a thread can make.
template <class T>
struct alignas(16) Pack {
  static constexpr int SIZE = 16 / sizeof(T);
  T values[SIZE];

  // The compiler may break a plain assignment into narrow stores; it cannot break this.
  INLINE void store(T* to) const {
    uint4 bits;
    memcpy(&bits, values, sizeof bits);
    __stwb(reinterpret_cast<uint4*>(to), bits);
  }
};
