/* Einsum, as transposes and batched matrix products. */
#include "frontends/operators.h"

#include <string.h>

/* A tensor with a letter for each axis. The axes of an ellipsis are the digits, last axis '0'. */
typedef struct {
    ir_tensor *x;
    char axes[IR_MAX_RANK + 1];
} term;

static void append(translator *t, char *axes, char letter)
{
    size_t length = strlen(axes);
    if (length == IR_MAX_RANK || strchr(axes, letter))
        tr_refuse(t, "an operand repeats a letter, or has more than %d axes", IR_MAX_RANK);
    axes[length] = letter;
    axes[length + 1] = 0;
}

/* Reads up to a comma or an arrow. `rank` is the operand's; the result's ellipsis has `dots` axes.
 */
static const char *parse_term(translator *t, const char *at, int rank, int *dots, char *axes)
{
    size_t length = strcspn(at, ",-");
    int letters = 0;
    for (size_t i = 0; i < length; i++)
        letters += at[i] != '.' && at[i] != ' ';
    int hidden = rank < 0 ? *dots : rank - letters;
    for (size_t i = 0; i < length; i++) {
        if (!strncmp(at + i, "...", 3)) {
            for (int k = hidden - 1; k >= 0; k--)
                append(t, axes, (char)('0' + k));
            *dots = MAX(*dots, hidden);
            i += 2;
        } else if (at[i] >= 'A') {
            append(t, axes, at[i]);
        }
    }
    if (rank >= 0 && strlen(axes) != (size_t)rank)
        tr_refuse(t, "its equation does not fit an operand with %d axes", rank);
    return at + length;
}

static int size_of(const term *a, char letter)
{
    const char *at = strchr(a->axes, letter);
    return at ? a->x->shape.dim[at - a->axes] : 1;
}

/* Sums over the axes that `order` lacks, and puts the others in that order. */
static term arrange(translator *t, term a, const char *order)
{
    term left = {0}, y = {0};
    unsigned summed = 0;
    for (int k = 0; a.axes[k]; k++) {
        if (strchr(order, a.axes[k]))
            append(t, left.axes, a.axes[k]);
        else
            summed |= 1U << k;
    }
    int perm[IR_MAX_RANK] = {0};
    for (; *order; order++) {
        const char *at = strchr(left.axes, *order);
        if (at) {
            perm[strlen(y.axes)] = (int)(at - left.axes);
            append(t, y.axes, *order);
        }
    }
    y.x = ir_transpose(t->g, ir_reduce(t->g, REDUCE_SUM, a.x, summed, false), perm);
    return y;
}

/* As [batch axes..., first group, second group]. */
static ir_tensor *as_matrices(translator *t, term a, const char *batch, const char *first,
                              const char *second)
{
    a = arrange(t, a, pool_printf(t->scratch, "%s%s%s", batch, first, second));
    int rank = (int)strlen(batch), middle = rank + (int)strlen(first);
    if (rank + 2 > IR_MAX_RANK)
        tr_refuse(t, "its operands share more than %d axes", IR_MAX_RANK - 2);
    ir_shape s = a.x->shape;
    s.rank = rank + 2;
    s.dim[rank] = (int)ir_elements_between(&a.x->shape, rank, middle);
    s.dim[rank + 1] = (int)ir_elements_between(&a.x->shape, middle, a.x->shape.rank);
    return ir_reshape(t->g, a.x, s);
}

/* `wanted` has the letters that the result or a later operand uses. */
static term multiply(translator *t, term a, term b, const char *wanted)
{
    term batch = {0}, rows = {0}, inner = {0}, columns = {0}, y = {0};
    for (const char *c = a.axes; *c; c++) {
        if (strchr(b.axes, *c))
            append(t, strchr(wanted, *c) ? batch.axes : inner.axes, *c);
        else if (strchr(wanted, *c))
            append(t, rows.axes, *c);
    }
    for (const char *c = b.axes; *c; c++)
        if (!strchr(a.axes, *c) && strchr(wanted, *c))
            append(t, columns.axes, *c);
    ir_shape s = {0};
    for (const char *c = pool_printf(t->scratch, "%s%s%s", batch.axes, rows.axes, columns.axes); *c;
         c++) {
        append(t, y.axes, *c);
        s.dim[s.rank++] = MAX(size_of(&a, *c), size_of(&b, *c));
    }
    ir_tensor *left = as_matrices(t, a, batch.axes, rows.axes, inner.axes);
    ir_tensor *right = as_matrices(t, b, batch.axes, inner.axes, columns.axes);
    y.x = ir_reshape(t->g, ir_matmul(t->g, left, right), s);
    return y;
}

void tr_einsum(translator *t)
{
    const char *equation = tr_text(t, "equation", ""), *at = equation;
    if (t->in_count > IR_MAX_RANK || strlen(equation) > 256)
        tr_refuse(t, "it has more than %d operands, or too long an equation", IR_MAX_RANK);
    term terms[IR_MAX_RANK] = {0}, result = {0};
    int dots = 0;
    for (int i = 0; i < t->in_count; i++) {
        if (!t->in[i] || (i && *at++ != ','))
            tr_refuse(t, "its equation does not fit %d operands", t->in_count);
        terms[i].x = t->in[i];
        at = parse_term(t, at, t->in[i]->shape.rank, &dots, terms[i].axes);
    }
    if (*at && (strncmp(at, "->", 2) != 0 || *parse_term(t, at + 2, -1, &dots, result.axes)))
        tr_refuse(t, "its equation does not fit %d operands", t->in_count);
    /* Without an arrow the result has the ellipsis, then the letters used once, in order. */
    if (!*at)
        parse_term(t, "...", -1, &dots, result.axes);
    for (char c = 'A'; !*at && c <= 'z'; c++)
        if (strchr(equation, c) && strchr(equation, c) == strrchr(equation, c))
            append(t, result.axes, c);

    term y = terms[0];
    for (int i = 1; i < t->in_count; i++) {
        text wanted = {t->scratch};
        text_printf(&wanted, "%s", result.axes);
        for (int later = i + 1; later < t->in_count; later++)
            text_printf(&wanted, "%s", terms[later].axes);
        y = multiply(t, y, terms[i], wanted.chars);
    }
    y = arrange(t, y, result.axes);
    if (strcmp(y.axes, result.axes) != 0)
        tr_refuse(t, "its result has a letter that no operand has");
    t->out[0] = y.x;
}
