/* Chooses the plan that the options ask for, and writes it into the net. */
#include "compile/plan.h"

#define MOST_BANDS 24

void settle_tensor(const plan *p, int chain_index, const buffer *b, rt_tensor *t)
{
    const place *at = &p->places[p->places[b->id].host];
    t->region = at->region;
    t->offset += (rt_u32)at->offset;
    t->ring = at->ring;
    for (int axis = 0; at->ring && axis < RT_Y; axis++)
        t->stride[axis] = 0;                 /* every image passes through the same ring */
    if (at->ring && p->c->options->device) { /* one worker, whose rings may be on any level */
        t->region = ring_place(p, chain_index)->region;
        t->offset += (rt_u32)ring_place(p, chain_index)->offset;
    }
}

static void write_steps(compiler *c, const chain *ch, rt_chain *record)
{
    const layer *layers = &c->layers[ch->first];
    int height = layer_height(&layers[ch->count - 1]);
    record->split = RT_SPLIT_ROWS;
    record->step_count = (rt_u32)ch->step_count;
    record->steps = writer_copy(&c->writer, ch->steps, (size_t)ch->step_count, 4);
    record->bands = ch->leaks ? 1 : MIN(height, MOST_BANDS);
    uint32_t *words =
        writer_add(&c->writer, (size_t)(record->bands + 1) * (size_t)ch->count, 4, &record->cuts);
    for (int band = 1; band < record->bands; band++) {
        rows cuts[LONGEST_CHAIN];
        find_cuts(layers, ch->count, height * band / record->bands, cuts);
        for (int i = 0; i < ch->count; i++)
            words[band * ch->count + i] = (uint32_t)cuts[i].first << 16 | (uint32_t)cuts[i].end;
    }
    for (int i = 0; i < ch->count; i++)
        words[record->bands * ch->count + i] = (uint32_t)layer_height(&layers[i]) * 0x10001;
}

static rt_chain write_chain(const plan *p, int index)
{
    compiler *c = p->c;
    const chain *ch = &p->chains[index];
    rt_chain record = {ch->first, ch->count, c->layers[ch->first].split, 1};
    if (ch->count > 1)
        write_steps(c, ch, &record);
    if (c->options->device) /* plan_levels has settled the tensors */
        return record;
    record.most_workers = chain_workers(c, ch);
    record.rings = (rt_u32)ring_place(p, index)->offset;
    record.ring_bytes = (rt_u32)ch->ring_bytes;
    for (const layer *l = &c->layers[ch->first]; l < &c->layers[ch->first + ch->count]; l++)
        for (int i = 0; i < layer_operands(l); i++)
            settle_tensor(p, index, l->buffers[i], &l->tensors[i]);
    return record;
}

/* For the notes. */
static void note_places(const plan *p)
{
    find_users(p->c);
    p->c->live_bytes = p->live_bytes;
    for (int i = 0; i < p->c->buffer_count; i++) {
        buffer *b = p->c->buffers[i];
        const place *at = &p->places[p->places[i].host];
        if (b->first >= 0 && b->region == RT_REGION_ARENA) {
            b->region = at->region;
            b->offset = at->offset;
            b->bytes = at->bytes;
        }
    }
}

static plan choose_plan(compiler *c, size_t scratch_bytes)
{
    if (c->options->device)
        return plan_levels(c);
    if (c->options->budget)
        return plan_within_budget(c, scratch_bytes);
    plan p = form_chains(c, c->pool);
    pack_arena(&p);
    return p;
}

void write_layers(compiler *c, size_t scratch_bytes)
{
    find_users(c);
    if (!c->options->transient)
        order_layers(c);
    plan p = choose_plan(c, scratch_bytes);
    if (p.bytes[TIDLC_LEVEL_DDR] >= RT_TOO_LARGE / 2)
        ctx_fail(
            c->g->ctx, TIDLC_ERROR_UNSUPPORTED,
            "the net needs %zu MB of working memory, and the limit is 1 GB; use a smaller input",
            p.bytes[TIDLC_LEVEL_DDR] >> 20);
    rt_header *h = c->writer.header;
    h->arena_bytes = (rt_u32)p.bytes[TIDLC_LEVEL_DDR];
    for (int level = TIDLC_LEVEL_MSMC; level <= TIDLC_LEVEL_L2; level++)
        h->chip_bytes[level - 1] = (rt_u32)p.bytes[level];
    h->chain_count = (rt_u32)p.chain_count;
    rt_chain *chains = writer_add(&c->writer, h->chain_count, sizeof *chains, &h->chains);
    for (int i = 0; i < p.chain_count; i++) {
        chains[i] = write_chain(&p, i);
        h->ring_bytes = MAX(h->ring_bytes, chains[i].ring_bytes);
    }
    h->layer_count = (rt_u32)c->layer_count;
    rt_layer *layers = writer_add(&c->writer, h->layer_count, sizeof *layers, &h->layers);
    for (int i = 0; i < c->layer_count; i++)
        layers[i] = c->layers[i].record;
    note_places(&p);
}
