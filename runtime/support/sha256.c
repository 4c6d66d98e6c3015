#include "sha256.h"

#include <endian.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

enum { BLOCK = 64 };

/* The fractions of the cube roots, and of the square roots, of the first primes. */
static const uint32_t ROUND[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
static const uint32_t START[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                  0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

static uint32_t turn(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

static void absorb(uint32_t state[8], const uint8_t *block) {
    uint32_t w[64], v[8];
    memcpy(w, block, BLOCK);
    for (int i = 0; i < 16; i++) w[i] = be32toh(w[i]);
    for (int i = 16; i < 64; i++) {
        uint32_t x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + (turn(x, 7) ^ turn(x, 18) ^ x >> 3) + w[i - 7] +
               (turn(y, 17) ^ turn(y, 19) ^ y >> 10);
    }
    memcpy(v, state, sizeof v);
#pragma GCC unroll 8
    for (int i = 0; i < 64; i++) {
        uint32_t a = v[0], b = v[1], c = v[2], d = v[3], e = v[4], f = v[5], g = v[6];
        uint32_t t = v[7] + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) +
                     ROUND[i] + w[i];
        v[0] = t + (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        v[1] = a, v[2] = b, v[3] = c, v[4] = d + t, v[5] = e, v[6] = f, v[7] = g;
    }
    for (int i = 0; i < 8; i++) state[i] += v[i];
}

#ifdef __x86_64__
/* In a virtual machine the question costs as much as hashing a few KiB, so it is asked once. */
static int has_sha_instructions(void) {
    static _Atomic int known = -1;
    unsigned a, b, c, d;
    if (known < 0) known = __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_SHA;
    return known;
}

/* The instructions keep the state in two registers, and each does two rounds. */
__attribute__((target("sha,ssse3"))) static void absorb_many(uint32_t s[8], const uint8_t *next,
                                                             size_t blocks) {
    const __m128i big_endian = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
    __m128i abef = _mm_set_epi32(s[0], s[1], s[4], s[5]),
            cdgh = _mm_set_epi32(s[2], s[3], s[6], s[7]);
    for (; blocks; blocks--, next += BLOCK) {
        __m128i w[16], first = abef, second = cdgh;
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++) {
            if (i < 4)
                w[i] = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)next + i), big_endian);
            else
                w[i] = _mm_sha256msg2_epu32(_mm_add_epi32(_mm_sha256msg1_epu32(w[i - 4], w[i - 3]),
                                                          _mm_alignr_epi8(w[i - 1], w[i - 2], 4)),
                                            w[i - 1]);
            __m128i sum = _mm_add_epi32(w[i], _mm_loadu_si128((const __m128i *)ROUND + i));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, sum);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(sum, 8));
        }
        abef = _mm_add_epi32(abef, first), cdgh = _mm_add_epi32(cdgh, second);
    }
    uint32_t x[4], y[4];
    memcpy(x, &abef, sizeof x), memcpy(y, &cdgh, sizeof y);
    memcpy(s, (uint32_t[]){x[3], x[2], y[3], y[2], x[1], x[0], y[1], y[0]}, 8 * sizeof *s);
}
#endif

void pj_sha256(const void *data, size_t size, uint8_t digest[PJ_DIGEST_BYTES]) {
    uint32_t state[8];
    memcpy(state, START, sizeof state);
    const uint8_t *next = data;
    size_t left = size / BLOCK;
#ifdef __x86_64__
    if (size >= 4096 && has_sha_instructions()) {
        absorb_many(state, next, left);
        next += left * BLOCK, left = 0;
    }
#endif
    for (; left; left--, next += BLOCK) absorb(state, next);

    uint8_t tail[2 * BLOCK] = {0};
    uint64_t bits = htobe64((uint64_t)size * 8);
    size_t rest = size % BLOCK, end = rest + sizeof bits < BLOCK ? BLOCK : 2 * BLOCK;
    memcpy(tail, next, rest);
    tail[rest] = 0x80;
    memcpy(tail + end - sizeof bits, &bits, sizeof bits);
    for (size_t i = 0; i < end; i += BLOCK) absorb(state, tail + i);

    for (int i = 0; i < 8; i++) state[i] = htobe32(state[i]);
    memcpy(digest, state, PJ_DIGEST_BYTES);
}
