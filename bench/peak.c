// Loops of independent multiply-adds in registers, with the widest instructions of the CPU that
// compiles this. Each function returns how many it did.

#include <stdint.h>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512BW__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Sums __attribute__((vector_size(VECTOR_BYTES)));

// Keeps the compiler from simplifying what is done with a vector.
#if defined(__x86_64__)
#define HIDE(vector) __asm__ volatile("" : "+x"(vector))
#elif defined(__aarch64__)
#define HIDE(vector) __asm__ volatile("" : "+w"(vector))
#else
#define HIDE(vector) __asm__ volatile("" : "+m"(vector))
#endif

// The fastest that is exact for all 8-bit operands.
#if defined(__AVX512VNNI__)
#define PRODUCTS 64
#define ADD_PRODUCTS(sum, x) (Sums) _mm512_dpbusd_epi32((__m512i)(sum), (__m512i)(x), (__m512i)(x))
#elif defined(__AVX512BW__)
#define PRODUCTS 32
#define ADD_PRODUCTS(sum, x) ((sum) + (Sums)_mm512_madd_epi16((__m512i)(x), (__m512i)(x)))
#elif defined(__AVX2__)
#define PRODUCTS 16
#define ADD_PRODUCTS(sum, x) ((sum) + (Sums)_mm256_madd_epi16((__m256i)(x), (__m256i)(x)))
#elif defined(__ARM_FEATURE_MATMUL_INT8)
#define PRODUCTS 32
#define ADD_PRODUCTS(sum, x) vmmlaq_s32(sum, (int8x16_t)(x), (int8x16_t)(x))
#elif defined(__ARM_FEATURE_DOTPROD)
#define PRODUCTS 16
#define ADD_PRODUCTS(sum, x) vdotq_s32(sum, (int8x16_t)(x), (int8x16_t)(x))
#elif defined(__aarch64__)
#define PRODUCTS 4
#define ADD_PRODUCTS(sum, x) vmlal_high_s16(sum, (int16x8_t)(x), (int16x8_t)(x))
#else
#define PRODUCTS 4
#define ADD_PRODUCTS(sum, x) ((sum) + (x) * (x))
#endif

// Enough to cover the latency, and few enough for 16 registers.
enum { kChains = 12 };

int64_t float_multiply_adds(int64_t rounds) {
  Floats x = {0};
  Floats sums[kChains] = {{0}};
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (int chain = 0; chain < kChains; ++chain) {
      HIDE(x);
      Floats sum = sums[chain] + x * x;
      HIDE(sum);
      sums[chain] = sum;
    }
  }
  return rounds * kChains * (VECTOR_BYTES / 4);
}

int64_t integer_multiply_adds(int64_t rounds) {
  Sums x = {0};
  Sums sums[kChains] = {{0}};
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (int chain = 0; chain < kChains; ++chain) {
      HIDE(x);
      Sums sum = ADD_PRODUCTS(sums[chain], x);
      HIDE(sum);
      sums[chain] = sum;
    }
  }
  return rounds * kChains * PRODUCTS;
}
