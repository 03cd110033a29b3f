/* The functions that layers can apply. Nets store these numbers: append only. */
#ifndef TIDLC_RUNTIME_FUNCTIONS_H
#define TIDLC_RUNTIME_FUNCTIONS_H

/* Of one value x, with parameters a and b. */
typedef enum {
    FN_IDENTITY,
    FN_LEAKY,   /* x < 0 ? a x : x, where a may differ by channel */
    FN_SIGMOID, /* 1 / (1 + exp(-x)) */
    FN_TANH,
    FN_HARD_SIGMOID, /* clamp(a x + b, 0, 1) */
    FN_SILU,         /* x sigmoid(a x) */
    FN_HARD_SWISH,   /* x clamp(a x + b, 0, 1) */
    FN_GELU,
    FN_GELU_TANH,
    FN_MISH,
    FN_ELU, /* b (x < 0 ? a (exp(x) - 1) : x) */
    FN_SOFTPLUS,
    FN_ABS,
    FN_SIGN,
    FN_FLOOR,
    FN_CEIL,
    FN_ROUND, /* ties to even */
    FN_TRUNCATE,
    FN_SQRT,
    FN_RSQRT,
    FN_RECIPROCAL,
    FN_EXP,
    FN_LOG,
    FN_ERF,
    FN_SIN,
    FN_COS,
    FN_TAN,
    FN_ASIN,
    FN_ACOS,
    FN_ATAN,
    FN_SINH,
    FN_COSH,
    FN_ASINH,
    FN_COUNT
} rt_function;

/* Of two values. Comparisons give 0 or 1. */
typedef enum {
    BINARY_ADD,
    BINARY_SUB,
    BINARY_MUL,
    BINARY_DIV,
    BINARY_MIN,
    BINARY_MAX,
    BINARY_POW,
    BINARY_EQUAL,
    BINARY_LESS,
    BINARY_LESS_EQUAL,
    BINARY_COUNT
} rt_binary;

/* Of many values. An index is that of the first extreme. */
typedef enum {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PRODUCT,
    REDUCE_ARG_MAX,
    REDUCE_ARG_MIN,
    REDUCE_COUNT
} rt_reduction;

#endif
