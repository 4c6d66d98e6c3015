#include "cache_entry.h"

#include <string.h>

#include "../../support/sha256.h"

static const char HEADER[] = "proteus-py entry 1\n";
enum { CHECKSUM_AT = sizeof HEADER - 1, PAYLOAD_AT = CHECKSUM_AT + PJ_DIGEST_BYTES };

pj_bytes pj_entry_payload(pj_bytes file, const char *key) {
    if (file.size < PAYLOAD_AT || memcmp(file.data, HEADER, CHECKSUM_AT) != 0) return (pj_bytes){0};
    pj_bytes payload = {file.data + PAYLOAD_AT, file.size - PAYLOAD_AT};
    uint8_t checksum[PJ_DIGEST_BYTES];
    pj_sha256(payload.data, payload.size, checksum);
    pj_elements members = pj_array(payload);
    bool intact = memcmp(checksum, file.data + CHECKSUM_AT, sizeof checksum) == 0 &&
                  pj_bytes_are(pj_contents(pj_take(&members)), key) && pj_take(&members).data;
    return intact ? payload : (pj_bytes){0};
}

pj_bytes pj_entry_value(pj_bytes payload) {
    pj_elements members = pj_array(payload);
    pj_take(&members);
    return pj_take(&members);
}

void pj_entry_put(pj_writer *writer, pj_bytes payload) {
    uint8_t checksum[PJ_DIGEST_BYTES];
    pj_sha256(payload.data, payload.size, checksum);
    pj_put_raw(writer, HEADER, CHECKSUM_AT);
    pj_put_raw(writer, checksum, sizeof checksum);
    pj_put_raw(writer, payload.data, payload.size);
}
