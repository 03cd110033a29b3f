/* The demo's model, through the public API. */
#ifndef TIDLC_TEST_API_DEMO_H
#define TIDLC_TEST_API_DEMO_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <tidlc/tidlc.h>

#include <cmocka.h>

#define DEMO "examples/demo/"
#define OK(call) assert_int_equal(call, TIDLC_OK)

enum { SIDE = 32, PIXELS = SIDE * SIDE, CLASSES = 6 };

/* With the demo's config and a quick calibration, and then these keys and values, up to a NULL. */
tidlc_importer *demo_importer(const char *const *options);

/* Imports, and opens the net, which lives in the importer. */
tidlc_session *demo_session(tidlc_importer *importer);

tidlc_port demo_port(const tidlc_session *session, int direction);
void fill_randomly(uint8_t *bytes, size_t count, unsigned seed);

#endif
