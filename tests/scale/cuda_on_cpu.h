// Enough of CUDA to run a kernel here: the threads of a block take turns between barriers.
#include <ucontext.h>

#include <cmath>
#include <functional>
#include <vector>
using std::fabs;
using std::sqrt;

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

static struct { unsigned x, y; } threadIdx, blockIdx, gridDim;
static ucontext_t scheduler, fibers[1024];
static std::function<void()> body;
static unsigned finished;

static void __syncthreads() { swapcontext(&fibers[threadIdx.x], &scheduler); }

template <class Real> Real __shfl_xor_sync(unsigned, Real value, int lanes) {
  static Real posted[1024];
  posted[threadIdx.x] = value;
  __syncthreads();
  value = posted[threadIdx.x ^ lanes];
  __syncthreads();
  return value;
}

extern "C" void prepare(unsigned x, unsigned y) { gridDim = {x, y}; }

template <class... Arguments> void launch(void (*kernel)(Arguments...), unsigned threads, Arguments... given) {
  const size_t stack = 1 << 16;
  static std::vector<char> stacks(1024 * stack);
  body = [&] { kernel(given...); };
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++) {
      for (unsigned t = 0; t < threads; t++) {
        getcontext(&fibers[t]);
        fibers[t].uc_stack = {&stacks[t * stack], 0, stack};
        fibers[t].uc_link = &scheduler;
        makecontext(&fibers[t], [] { body(), finished++; }, 0);
      }
      // Last first, so that a missing barrier shows.
      for (finished = 0; finished < threads;)
        for (unsigned t = threads; t--;) threadIdx.x = t, swapcontext(&scheduler, &fibers[t]);
    }
}

template <class... Arguments, size_t... I>
void unpack(void (*kernel)(Arguments...), unsigned threads, long long* words, std::index_sequence<I...>) {
  launch<Arguments...>(kernel, threads, (Arguments)words[I]...);
}

template <class... Arguments> void call(void (*kernel)(Arguments...), unsigned threads, long long* words) {
  unpack(kernel, threads, words, std::index_sequence_for<Arguments...>{});
}
