/* The parts of TFLite's C interface (tflite/core/c/common.h) that the delegate uses, as they lie in
 * memory. No package ships that header. Enumerations are ints here. */
#ifndef TIDLC_DELEGATE_INTERPRETER_H
#define TIDLC_DELEGATE_INTERPRETER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LITE_OK = 0, LITE_ERROR = 1 };
enum { LITE_READ_ONLY = 1 };                    /* an allocation type: the model's own data */
enum { LITE_UNQUANTIZED = 0, LITE_AFFINE = 1 }; /* kinds of quantization */
enum { LITE_CUSTOM = 32, LITE_DELEGATE = 51 };  /* builtin codes */
enum { LITE_ALLOW_DYNAMIC_TENSORS = 1 };        /* a delegate's flag */

typedef struct lite_context lite_context;
typedef struct lite_delegate lite_delegate;

/* The interpreter releases those that it is given with free. */
typedef struct {
    int size;
    int data[];
} lite_ints;

typedef struct {
    int size;
    float data[];
} lite_floats;

typedef struct {
    lite_floats *scales;
    lite_ints *zero_points;
    int32_t axis;
} lite_affine;

typedef struct {
    int type;
    void *data;
    lite_ints *dims;
    float scale;
    int32_t zero_point;
    int allocation_type;
    size_t bytes;
    const void *allocation;
    const char *name;
    lite_delegate *delegate;
    int buffer_handle;
    bool data_is_stale, is_variable;
    struct {
        int kind;
        const void *parameters;
    } quantization;
    const void *sparsity;
    const lite_ints *signature; /* dims, with -1 for those that may change; or NULL or empty */
} lite_tensor;

typedef struct {
    lite_ints *inputs, *outputs, *intermediates, *temporaries;
    void *user_data, *builtin_data;
    const void *custom_data;
    int custom_data_size;
    lite_delegate *delegate;
    bool might_have_side_effect;
} lite_node;

/* It is passed by value, so every field counts. */
typedef struct {
    void *(*init)(lite_context *context, const char *parameters, size_t length);
    void (*release)(lite_context *context, void *user_data);
    int (*prepare)(lite_context *context, lite_node *node);
    int (*invoke)(lite_context *context, lite_node *node);
    void (*profiling_string)(void);
    int32_t builtin_code;
    const char *custom_name;
    int version;
    void *external;
    void (*async_kernel)(void);
    uint64_t inplace_operator;
} lite_registration;

typedef struct {
    lite_delegate *delegate;
    lite_ints *nodes, *inputs, *outputs;
} lite_subset;

struct lite_context {
    size_t tensor_count;
    int (*get_plan)(lite_context *context, lite_ints **plan);
    lite_tensor *tensors;
    void *implementation;
    int (*resize_tensor)(lite_context *context, lite_tensor *tensor, lite_ints *dims);
    void (*report_error)(lite_context *context, const char *format, ...);
    void (*add_tensors)(void);
    int (*get_node)(lite_context *context, int index, lite_node **node, lite_registration **r);
    int (*replace_nodes)(lite_context *context, lite_registration kernel, const lite_ints *nodes,
                         lite_delegate *delegate);
    int recommended_threads;
    void (*external_contexts[2])(void);
    bool allow_fp16;
    void *profiler;
    void (*micro_only[5])(void);
    int (*preview_subsets)(lite_context *context, const lite_ints *nodes, lite_subset **subsets,
                           int *count);
    void (*getters[3])(void);
    int (*acquire_subgraph)(lite_context *context, int index, lite_context **acquired);
    int (*release_subgraph)(lite_context *context, int index);
};

struct lite_delegate {
    void *data;
    int (*prepare)(lite_context *context, lite_delegate *delegate);
    void (*buffer_handles[3])(void);
    int64_t flags;
    void *opaque_builder;
};

#endif
