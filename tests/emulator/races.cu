// Small kernels, racy and sound, for the race detector and for compute-sanitizer's racecheck.
//
// Each runs as 4 blocks of 128 threads. x has 512 different floats, and y and n hold 1,024 zeros.
// A name says what must be found: shared_ or global_ for a race there, unwritten_ for a read of
// shared memory that has no value, and sound_ for nothing. The lines that must be named end in !.

#define CASE(name) \
  __device__ __noinline__ void name(const float* x, float* y, int* n, int t, int i)
#define WAVE (warpSize == 32 ? 0xffffffffull : ~0ull)

// Reductions.
CASE(sound_tree) {
  __shared__ float s[128];
  s[t] = x[i];
  __syncthreads();
  for (int h = 64; h; h /= 2) {
    if (t < h) s[t] += s[t + h];
    __syncthreads();
  }
  y[i] = s[0];
}
CASE(shared_tree_without_first_barrier) {
  __shared__ float s[128];
  s[t] = x[i];  // !
  for (int h = 64; h; h /= 2) {
    if (t < h) s[t] += s[t + h];  // !
    __syncthreads();
  }
  y[i] = s[0];
}
CASE(shared_tree_without_inner_barrier) {
  __shared__ float s[128];
  s[t] = x[i];
  __syncthreads();
  for (int h = 64; h; h /= 2)
    if (t < h) s[t] += s[t + h];  // !
  __syncthreads();
  y[i] = s[0];
}
CASE(shared_total_overwritten_by_next_round) {
  __shared__ float total;
  for (int round = 0; round < 2; ++round) {
    if (t == 127) total = x[i] + round;  // !
    __syncthreads();
    y[i + 512 * round] = total;  // !
  }
}
CASE(sound_shuffles_then_shared) {
  __shared__ float s[4];
  float sum = x[i];
  for (int h = 16; h; h /= 2) sum += __shfl_down_sync(WAVE, sum, h, 32);
  if (t % 32 == 0) s[t / 32] = sum;
  __syncthreads();
  y[i] = s[0] + s[1] + s[2] + s[3];
}
CASE(shared_wave_barrier_between_waves) {
  __shared__ float s[128];
  s[t] = x[i];  // !
  __syncwarp();
  y[i] = s[127 - t];  // !
}

// Scans.
CASE(sound_scan) {
  __shared__ float s[128];
  s[t] = x[i];
  for (int by = 1; by < 128; by *= 2) {
    __syncthreads();
    const float before = t >= by ? s[t - by] : 0;
    __syncthreads();
    s[t] += before;
  }
  y[i] = s[t];
}
CASE(shared_scan_in_place) {
  __shared__ float s[128];
  s[t] = x[i];
  for (int by = 1; by < 128; by *= 2) {
    __syncthreads();
    const float before = t >= by ? s[t - by] : 0;  // !
    s[t] += before;  // !
  }
  y[i] = s[t];
}
CASE(sound_scan_in_two_buffers) {
  __shared__ float s[2][128];
  int from = 0;
  s[0][t] = x[i];
  for (int by = 1; by < 128; by *= 2, from ^= 1) {
    __syncthreads();
    s[from ^ 1][t] = s[from][t] + (t >= by ? s[from][t - by] : 0);
  }
  y[i] = s[from][t];
}

// Transposes.
CASE(sound_transpose) {
  __shared__ float tile[8][17];
  tile[t / 16][t % 16] = x[i];
  __syncthreads();
  y[i] = tile[t % 8][t / 8];
}
CASE(shared_transpose) {
  __shared__ float tile[8][17];
  tile[t / 16][t % 16] = x[i];  // !
  y[i] = tile[t % 8][t / 8];  // !
}
CASE(shared_reversal_in_dynamic_memory) {
  extern __shared__ float dynamic[];
  dynamic[t] = x[i];  // !
  y[i] = dynamic[127 - t];  // !
}
CASE(sound_reversal_in_dynamic_memory) {
  extern __shared__ float dynamic[];
  dynamic[t] = x[i];
  __syncthreads();
  y[i] = dynamic[127 - t];
}

// Tiles, and double buffers.
CASE(sound_double_buffer) {
  __shared__ float s[2][128];
  float sum = 0;
  for (int step = 0; step < 4; ++step) {
    s[step % 2][t] = x[128 * step + t];
    __syncthreads();
    sum += s[step % 2][127 - t];
  }
  y[i] = sum;
}
CASE(shared_single_buffer) {
  __shared__ float s[128];
  float sum = 0;
  for (int step = 0; step < 4; ++step) {
    s[t] = x[128 * step + t];  // !
    __syncthreads();
    sum += s[127 - t];  // !
  }
  y[i] = sum;
}
CASE(shared_single_buffer_of_vectors) {
  __shared__ float4 s[128];
  float sum = 0;
  for (int step = 0; step < 2; ++step) {
    s[t] = make_float4(x[i] + step, x[i], x[t], x[t] - step);  // !
    __syncthreads();
    const float4 other = s[127 - t];  // !
    sum += other.x + other.y + other.z + other.w;
  }
  y[i] = sum;
}

// Wave-synchronous code.
CASE(sound_wave_with_barriers) {
  __shared__ float s[128];
  s[t] = x[i];
  for (int h = 16; h; h /= 2) {
    __syncwarp();
    const float other = s[t ^ h];
    __syncwarp();
    s[t] += other;
  }
  y[i] = s[t];
}
CASE(shared_wave_that_relies_on_volatile) {
  __shared__ volatile float s[128];
  s[t] = x[i];
  __syncthreads();
  for (int h = 16; h; h /= 2)
    if (t < 32) s[t] = s[t] + s[t + h];  // !
  __syncthreads();
  y[i] = s[0];
}
CASE(sound_half_waves) {
  __shared__ float s[128];
  s[t] = x[i];
  __syncwarp(0xffffull << (t % warpSize & ~15));
  y[i] = s[t ^ 15];
}
CASE(shared_beyond_the_mask) {
  __shared__ float s[128];
  s[t] = x[i];  // !
  __syncwarp(0xffffull << (t % warpSize & ~15));
  y[i] = s[t ^ 16];  // !
}
CASE(sound_ordered_by_a_shuffle) {
  __shared__ float s[128];
  s[t] = x[i];
  const int other = __shfl_xor_sync(WAVE, t, 1);
  y[i] = s[other];
}

// Atomics, flags and narrow types in shared memory.
CASE(sound_histogram) {
  __shared__ int bins[8];
  if (t < 8) bins[t] = 0;
  __syncthreads();
  atomicAdd(bins + int(x[i]) % 8, 1);
  __syncthreads();
  if (t < 8) atomicAdd(n + t, bins[t]);
}
CASE(shared_histogram_without_atomics) {
  __shared__ int bins[8];
  if (t < 8) bins[t] = 0;
  __syncthreads();
  bins[int(x[i]) % 8] += 1;  // !
  __syncthreads();
  n[i] = bins[t % 8];
}
CASE(shared_histogram_read_too_soon) {
  __shared__ int bins[8];
  if (t < 8) bins[t] = 0;
  __syncthreads();
  atomicAdd(bins + int(x[i]) % 8, 1);  // !
  if (t >= 120) n[i] = bins[t % 8];  // !
}
CASE(sound_flag_that_many_set) {
  __shared__ int found;
  if (t == 0) found = 0;
  __syncthreads();
  if (x[i] > 3) found = 1;
  __syncthreads();
  n[i] = found;
}
CASE(shared_last_writer_wins) {
  __shared__ float winner;
  winner = x[i];  // !
  __syncthreads();
  y[i] = winner;
}
CASE(sound_neighbouring_bytes) {
  __shared__ char s[128];
  s[t] = x[i];
  __syncthreads();
  n[i] = s[127 - t];
}
CASE(sound_after_some_threads_return) {
  __shared__ float s[128];
  s[t] = x[i];
  if (t >= 64) return;
  __syncthreads();
  y[i] = s[t + 64];
}
CASE(unwritten_tail) {
  __shared__ float s[128];
  if (t < 100) s[t] = x[i];
  __syncthreads();
  y[i] = s[127 - t];  // !
}
CASE(unwritten_counter) {
  __shared__ int count;
  n[i] = atomicAdd(&count, 1);  // !
}

// Global memory.
CASE(global_sum_without_atomics) {
  y[t] += x[i];  // !
}
CASE(global_shift_in_place) {
  const float next = y[i + 1];  // !
  __syncthreads();
  y[i] = next + x[i];  // !
}
CASE(global_cleared_by_one_block) {
  if (i == 0) y[0] = 1;  // !
  __syncthreads();
  atomicAdd(y, x[i]);  // !
}
CASE(sound_exchange_within_a_block) {
  y[i] = x[i];
  __syncthreads();
  y[512 + i] = y[i ^ 127];
}
CASE(sound_maximum_by_compare_and_swap) {
  int seen = *n, expected;
  do {
    expected = seen;
    seen = atomicCAS(n, expected, max(expected, int(x[i])));
  } while (seen != expected);
}
CASE(sound_last_block_adds_up) {
  __shared__ bool is_last;
  y[i] = x[i];
  __threadfence();
  __syncthreads();
  if (t == 0) is_last = atomicAdd(n, 1) == 3;
  __syncthreads();
  if (is_last) y[512 + t] = y[t] + y[128 + t] + y[256 + t] + y[384 + t];
}
CASE(global_last_block_without_a_fence) {
  __shared__ bool is_last;
  y[i] = x[i];  // !
  __syncthreads();
  if (t == 0) is_last = atomicAdd(n, 1) == 3;
  __syncthreads();
  if (is_last) y[512 + t] = y[t] + y[128 + t] + y[256 + t] + y[384 + t];  // !
}
CASE(sound_lock) {
  if (t) return;
  while (atomicCAS(n, 0, 1)) continue;
  __threadfence();
  y[0] += x[i];
  __threadfence();
  atomicExch(n, 0);
}
CASE(sound_chain_of_volatile_flags) {
  volatile int* ready = n;
  const int b = blockIdx.x;
  if (t) return;
  while (b && !ready[b - 1]) continue;
  __threadfence();
  y[b] = x[i] + (b ? y[b - 1] : 0);
  __threadfence();
  ready[b] = 1;
}

// What is private to a thread, or is no access of the kernel's own.
struct Padded {
  char tag;
  double value;
};
struct Constructed {
  float value;
  __device__ Constructed() {}
};
CASE(sound_structs_and_local_arrays) {
  __shared__ Padded padded[128];
  __shared__ Constructed constructed[128];
  float local[8];
  for (int j = 0; j < 8; ++j) local[j] = x[(i + j) % 512];
  padded[t].tag = 1, padded[t].value = constructed[t].value = local[int(x[i]) % 8];
  __syncthreads();
  const Padded other = padded[127 - t];
  y[i] = other.value + other.tag + constructed[127 - t].value;
}
