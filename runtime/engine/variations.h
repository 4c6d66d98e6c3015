/* Which candidates are worth trying next. */
#pragma once

#include "selection.h"

/* Adds the neighbours of the fastest specialization, likeliest first, up to `most` entrants. */
void pj_vary(pj_verdict *verdict, const pj_traits *traits, int most);
