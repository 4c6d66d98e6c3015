#include "cache_entry.h"

#include <string.h>

#include "../support/sha256.h"

static const char HEADER[] = "proteus-py entry 1\n";
enum { CHECKSUM_AT = sizeof HEADER - 1, PAYLOAD_AT = CHECKSUM_AT + PJ_DIGEST_BYTES };

pj_bytes pj_entry_value(pj_bytes file, const char *key) {
    if (file.size < PAYLOAD_AT || memcmp(file.data, HEADER, CHECKSUM_AT) != 0) return (pj_bytes){0};
    pj_bytes payload = {file.data + PAYLOAD_AT, file.size - PAYLOAD_AT};
    uint8_t checksum[PJ_DIGEST_BYTES];
    pj_sha256(payload.data, payload.size, checksum);
    pj_elements members = pj_array(payload);
    bool intact = memcmp(checksum, file.data + CHECKSUM_AT, sizeof checksum) == 0 &&
                  pj_bytes_are(pj_contents(pj_take(&members)), key);
    return intact ? pj_take(&members) : (pj_bytes){0};
}

void pj_entry_put(pj_writer *writer, const char *key, pj_bytes bytes) {
    pj_put_raw(writer, HEADER, CHECKSUM_AT);
    pj_put_raw(writer, (uint8_t[PJ_DIGEST_BYTES]){0}, PJ_DIGEST_BYTES);
    pj_put_array(writer, 2);
    pj_put_text(writer, key);
    pj_put_binary(writer, bytes);
    if (!writer->failed)
        pj_sha256(writer->data + PAYLOAD_AT, writer->size - PAYLOAD_AT, writer->data + CHECKSUM_AT);
}
