/* Between IEEE half precision and floats. */
#ifndef TIDLC_BASE_HALVES_H
#define TIDLC_BASE_HALVES_H

#include "base/context.h"

float half_to_float(uint16_t bits);
void halves_to_floats(const void *halves, size_t count, float *reals);       /* at any alignment */
void halves_from_floats(const float *reals, size_t count, uint16_t *halves); /* ties to even */

#endif
