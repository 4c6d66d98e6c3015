/* Prints the verdict for a digest, after storing one if it is given: PYTHON DIGEST [VERDICT]. */
#include <stdlib.h>
#include <string.h>

#include "builds/cache.h"

int main(int count, char **words) {
    pj_job job = {.target = "cpu", .python = words[1]};
    pj_job_digest digest;
    snprintf(digest.hex, sizeof digest.hex, "%s", words[2]);
    if (count > 3)
        pj_cache_store_result(&job, &digest, (pj_bytes){(uint8_t *)words[3], strlen(words[3])});
    pj_stored found = pj_cache_find_result(&job, &digest);
    if (found.value.data) printf("%.*s", PJ_TEXT(found.value));
    free(found.memory);
}
