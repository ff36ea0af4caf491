// Lets a C++ compiler run CUDA source on one processor thread. Blocks run in turn, and each of a
// block's threads is a fiber that runs until it meets a shuffle or a barrier.
//
// A warp runs as far ahead as it can before the next starts, and the order of warps and lanes flips
// from block to block, so a missing barrier shows as a wrong result.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // It holds the last block's leftovers, as on a GPU.

namespace emulator {

struct Index { unsigned x; };
// Why a fiber stopped. All the lanes of a warp must stop for the same reason.
enum Stop { FINISHED, BARRIER, EXCHANGE };
enum Fault { NONE, WRONG_ARGUMENTS, WARP_DIVERGED, BLOCK_DIVERGED };

struct Fiber {
  void* place[5];
  Stop stop;
  int line;
  unsigned exchanges;
};

constexpr int MAX_FIBERS = 1024, STACK_BYTES = 1 << 16;
static Fiber fibers[MAX_FIBERS];
static unsigned started;
static void* scheduler[5];
static void (*body)();
// Two sets in turn, since a lane may offer its next value before another has read the last.
static unsigned long long offers[2][MAX_FIBERS];
static bool votes, verdict;

}  // namespace emulator

static emulator::Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

// swapcontext makes a system call each time, so ucontext only starts the fibers.
// `noipa` tells the compiler that anything may have changed by the time these return.
[[gnu::noipa]] static void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] static void change(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

static void stop(Stop why, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.stop = why, fiber.line = line;
  change(fiber.place, scheduler);
}

static void serve() {
  for (;;) stop(FINISHED, 0), body();
}

[[gnu::noipa]] static void start_fiber() {
  static ucontext_t context;
  getcontext(&context);
  // The odd stagger keeps the stacks' tops out of each other's cache sets.
  context.uc_stack.ss_sp = malloc(STACK_BYTES + 320), context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, serve, 0);
  threadIdx.x = started++;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static bool agree(const Fiber& a, const Fiber& b) { return a.stop == b.stop && a.line == b.line; }

static Fault run_warp(unsigned first, unsigned lanes, bool flipped) {
  do {
    for (unsigned i = 0; i < lanes; i++) {
      threadIdx.x = first + (flipped ? lanes - 1 - i : i);
      change(scheduler, fibers[threadIdx.x].place);
    }
    for (unsigned i = 1; i < lanes; i++)
      if (!agree(fibers[first], fibers[first + i])) return WARP_DIVERGED;
  } while (fibers[first].stop == EXCHANGE);
  return NONE;
}

static Fault run_block(bool flipped) {
  const unsigned warps = (blockDim.x + 31) / 32;
  for (unsigned i = 0; i < blockDim.x; i++) fibers[i].exchanges = 0;
  do {
    verdict = votes, votes = false;
    for (unsigned i = 0; i < warps; i++) {
      const unsigned first = 32 * (flipped ? warps - 1 - i : i), left = blockDim.x - first;
      if (Fault fault = run_warp(first, left < 32 ? left : 32, flipped)) return fault;
    }
    for (unsigned i = 1; i < warps; i++)
      if (!agree(fibers[0], fibers[32 * i])) return BLOCK_DIVERGED;
  } while (fibers[0].stop == BARRIER);
  return NONE;
}

// The values that the lanes of this warp offer.
template <class T>
static const unsigned long long* exchange(T value, int line) {
  unsigned long long* set = offers[fibers[threadIdx.x].exchanges++ % 2];
  memcpy(set + threadIdx.x, &value, sizeof value);
  stop(EXCHANGE, line);
  return set + threadIdx.x / 32 * 32;
}

template <class T>
static T shuffle(T value, unsigned lane, int line) {
  const unsigned long long* offered = exchange(value, line);
  if (lane < 32) memcpy(&value, offered + lane, sizeof value);
  return value;
}

static unsigned ballot(bool vote, int line) {
  const unsigned long long* offered = exchange<unsigned long long>(vote, line);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; lane++) bits |= offered[lane] << lane;
  return bits;
}

static bool barrier(bool vote, int line) {
  votes |= vote;
  stop(BARRIER, line);
  return verdict;
}

template <class To, class From>
static To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
constexpr char KIND = sizeof(T) != 8 ? '?' : __is_same(T, double) ? 'd' : 'q';

// `arguments` has the address of each. `kinds`, unless it is null, has their letters in Python's struct module.
template <class... Parameters>
static Fault launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, const char* kinds,
                    void** arguments) {
  const char expected[] = {KIND<Parameters>..., 0};
  if (kinds && strcmp(kinds, expected)) return WRONG_ARGUMENTS;
  static auto* call = kernel;
  static void** given;
  static unsigned turn;
  call = kernel, given = arguments;
  body = [] {
    void** next = given;
    // Braces fix the order in which the arguments are taken.
    struct InOrder { InOrder(Parameters... each) { call(each...); } };
    InOrder{*static_cast<Parameters*>(*next++)...};
  };
  while (started < threads) start_fiber();
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
    if (Fault fault = run_block(turn++ % 2)) return started = 0, fault;
  return NONE;
}

}  // namespace emulator

#define __syncthreads() emulator::barrier(false, __LINE__)
#define __syncthreads_or(vote) emulator::barrier(vote, __LINE__)
#define __ballot_sync(lanes, vote) emulator::ballot(vote, __LINE__)
#define __shfl_sync(lanes, value, lane) emulator::shuffle(value, (lane) % 32, __LINE__)
#define __shfl_up_sync(lanes, value, by) emulator::shuffle(value, threadIdx.x % 32 - (by), __LINE__)
#define __shfl_down_sync(lanes, value, by) emulator::shuffle(value, threadIdx.x % 32 + (by), __LINE__)
#define __shfl_xor_sync(lanes, value, bits) emulator::shuffle(value, threadIdx.x % 32 ^ (bits), __LINE__)

struct alignas(16) uint4 { unsigned x, y, z, w; };

#define __stwb(to, value) (*(to) = (value))
#define __umul64hi(a, b) (unsigned long long)((unsigned __int128)(a) * (unsigned long long)(b) >> 64)
#define __popc __builtin_popcount
#define __int_as_float emulator::bits_as<float, int>
#define __uint_as_float emulator::bits_as<float, unsigned>
#define __float_as_uint emulator::bits_as<unsigned, float>
#define __longlong_as_double emulator::bits_as<double, long long>
#define __double_as_longlong emulator::bits_as<long long, double>

// The C library's are calls, which would take most of the time.
static inline double erfcx(double x) { return expl((long double)x * x) * erfcl(x); }
#define erfcxf erfcx
#define fmaxf fmax
#define fmax(a, b) ((a) > (b) || (b) != (b) ? (a) : (b))

template <class T>
static T atomicExch(T* at, T value) {
  const T before = *at;
  *at = value;
  return before;
}

template <class T>
static T atomicMax(T* at, T value) {
  static_assert(T(0.5) == 0);
  return atomicExch(at, value > *at ? value : *at);
}

// For integers only: a sum of floats would depend on the order of the threads.
template <class T>
static T atomicAdd(T* at, T value) {
  static_assert(T(0.5) == 0);
  return atomicExch(at, T(*at + value));
}
