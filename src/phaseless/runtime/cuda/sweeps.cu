// `launches.py` puts the types, the sizes and the rule before this. Nothing is added atomically, so
// the order of the sums is fixed.

#define FIELD_SIZE (MODES * PARTS)
#define WARPS (THREADS / 32)
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

// The arrays of a `Pointwise`, and the length m of its rows.
#define STAGE                                                                             \
  const Target* target, const Weight* weight, const Censored* censored,                   \
      const Parameters* parameters, const Offset* offset, const Row* row, const Scale* scale, \
      long long m
#define PASS_STAGE target, weight, censored, parameters, offset, row, scale, m

template <class Real> struct alignas(PARTS * sizeof(Real)) Number { Real part[PARTS]; };

// The pointwise step on the field u, for row `at` of system `s`.
__device__ inline void bend(Field* u, long long s, long long at, double* sums, STAGE) {
  const Target gain = HAS_Scale ? scale[at] : 1, extra = HAS_Row ? row[at] : 1;
  Target field[FIELD_SIZE], own[3], power = 0, factor, misfit;
  EACH(i, 3) own[i] = HAS_Parameters ? parameters[3 * s + i] : 0;
  EACH(i, FIELD_SIZE) {
    field[i] = gain * u[i];
    if (HAS_Offset) field[i] += offset[((s * MODES + i / PARTS) * m + at) * PARTS + i % PARTS];
    power += field[i] * field[i];
  }
  rule(power, target[s * m + at], extra, own, factor, misfit);
  Target share = HAS_Weight ? weight[s * m + at] : 1;
  if (HAS_Censored && censored[s * m + at] && misfit >= 0) share = 0;
  sums[0] += share * misfit * misfit;
  sums[1] += share * factor * extra;
  EACH(i, FIELD_SIZE) u[i] = gain * share * factor * field[i];
}

// Afterwards, every thread may ask for the `total` of a column.
template <class Real, int COUNT>
__device__ inline void add_up(const Real* values, Real (&table)[WARPS][COUNT]) {
  EACH(i, COUNT) {
    Real value = values[i];
    for (int lanes = 16; lanes; lanes /= 2) value += __shfl_xor_sync(0xffffffff, value, lanes);
    if (threadIdx.x % 32 == 0) table[threadIdx.x / 32][i] = value;
  }
  __syncthreads();
}

template <class Real, int COUNT>
__device__ inline Real total(const Real (&table)[WARPS][COUNT], int column) {
  Real sum = 0;
  EACH(warp, WARPS) sum += table[warp][column];
  return sum;
}

__device__ inline void report(const double* own, double* sums) {
  __shared__ double table[WARPS][2];
  add_up(own, table);
  const long long block = blockIdx.x * (long long)gridDim.y + blockIdx.y;
  if (threadIdx.x < 2) sums[2 * block + threadIdx.x] = total(table, threadIdx.x);
}

// The same on all the fields u (systems, modes, stop - first). The grid is (systems, strips).
extern "C" __global__ void __launch_bounds__(THREADS)
    pointwise(Number<Field>* u, double* sums, long long first, long long stop, STAGE) {
  const long long s = blockIdx.x, count = stop - first;
  double own[2] = {0, 0};
  for (long long i = blockIdx.y * THREADS + threadIdx.x; i < count; i += gridDim.y * THREADS) {
    Field field[FIELD_SIZE];
    EACH(j, FIELD_SIZE) field[j] = u[(s * MODES + j / PARTS) * count + i].part[j % PARTS];
    bend(field, s, first + i, own, PASS_STAGE);
    EACH(j, FIELD_SIZE) u[(s * MODES + j / PARTS) * count + i].part[j % PARTS] = field[j];
  }
  report(own, sums);
}

#if WIDTH
// A whole sweep of one system, in one read of A. Each thread keeps its COLUMNS of z, of the result and
// of TILE rows in registers. The grid is (1, strips), and each strip has a result of its own.
extern "C" __global__ void __launch_bounds__(THREADS)
    dense(const Number<Entry>* __restrict__ matrix, const Number<Field>* z, Number<Field>* out,
          double* sums, long long first, long long stop, STAGE) {
  __shared__ Field table[WARPS][TILE * FIELD_SIZE], bent[TILE][FIELD_SIZE];
  Number<Field> point[MODES][COLUMNS] = {}, gradient[MODES][COLUMNS] = {};
  double own[2] = {0, 0};
  const int left = threadIdx.x;
  EACH(mode, MODES) EACH(c, COLUMNS)
    if (left + c * THREADS < WIDTH) point[mode][c] = z[mode * WIDTH + left + c * THREADS];

  for (long long top = first + blockIdx.y * TILE; top < stop; top += gridDim.y * TILE) {
    Number<Entry> rows[TILE][COLUMNS] = {};
    Field u[TILE * FIELD_SIZE] = {};
    EACH(r, TILE) EACH(c, COLUMNS)
      if (top + r < stop && left + c * THREADS < WIDTH)
        rows[r][c] = matrix[(top + r) * WIDTH + left + c * THREADS];
    EACH(r, TILE) EACH(mode, MODES) EACH(c, COLUMNS) EACH(i, PARTS) EACH(j, PARTS)
      u[r * FIELD_SIZE + mode * PARTS + (i ^ j)] +=
          (i & j ? -1 : 1) * rows[r][c].part[i] * point[mode][c].part[j];
    add_up(u, table);
    if (left < TILE) {
      Field field[FIELD_SIZE];
      EACH(i, FIELD_SIZE) field[i] = total(table, left * FIELD_SIZE + i);
      if (top + left < stop) bend(field, 0, top + left, own, PASS_STAGE);
      EACH(i, FIELD_SIZE) bent[left][i] = field[i];
    }
    __syncthreads();
    EACH(r, TILE) EACH(mode, MODES) EACH(c, COLUMNS) EACH(i, PARTS) EACH(j, PARTS)
      gradient[mode][c].part[i ^ j] +=
          (i > j ? -1 : 1) * rows[r][c].part[i] * bent[r][mode * PARTS + j];
  }

  EACH(mode, MODES) EACH(c, COLUMNS)
    if (left + c * THREADS < WIDTH)
      out[(blockIdx.y * MODES + mode) * (long long)WIDTH + left + c * THREADS] = gradient[mode][c];
  report(own, sums);
}
#endif
