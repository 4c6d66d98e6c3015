/* SHA-256, as in FIPS 180-4. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PJ_DIGEST_BYTES = 32 };

void pj_sha256(const void *data, size_t size, uint8_t digest[PJ_DIGEST_BYTES]);
