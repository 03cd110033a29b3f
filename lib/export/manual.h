/* The option table, for people and for programs. */
#ifndef TIDLC_EXPORT_MANUAL_H
#define TIDLC_EXPORT_MANUAL_H

#include "base/options.h"

/* Of the keys in [first, end). */
char *manual_text(pool *p, option_key first, option_key end);
char *manual_json(pool *p, option_key first, option_key end);
char *manual_markdown(pool *p, option_key first, option_key end);

#endif
