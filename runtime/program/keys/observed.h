/* Notes the numbers among the arguments of a site's first calls, if a stats file is to be written.
   Meanwhile the site's key policy is kept out of date, so that later calls have nothing to test. */
#pragma once

#include "key_policy.h"

/* For a call that has just renewed the policy. `arguments` has the address of each. */
void pj_observe_arguments(pj_site *site, void *const *arguments);

/* The site's key policy, for a caller that has all the arguments. Null if memory ran out. */
static inline const pj_key_policy *pj_observed_policy(pj_site *site, void *const *arguments) {
    if (site->settings_epoch == pj_this->settings_epoch) return site->policy;
    const pj_key_policy *policy = pj_key_policy_renew(site);
    pj_observe_arguments(site, arguments);
    return policy;
}
