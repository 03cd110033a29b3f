/* Tiles: the rows of a tensor in DDR that a chain has on the chip, and the layers that copy them.
 */
#ifndef TIDLC_COMPILE_TILES_H
#define TIDLC_COMPILE_TILES_H

#include "compile/plan.h"

typedef struct {
    const layer *layer; /* the first that uses it */
    int operand;
    place
        place;  /* still in the arena if there was no room: then the tensor is used where it lies */
    int copied; /* rows, while the steps are followed */
    int index;  /* of its transfer in the chain */
} tile;

typedef struct {
    tile *items;
    int count;
} tiles;

/* Sized for the chain's steps. `with_arena` is false to leave out the arena's tensors that would
 * have to be copied whole. */
tiles find_tiles(const plan *p, int chain_index, const chain *ch, bool with_arena);

/* Settles the chain's tensors, and appends its layers to `layers`, with transfers for the tiles. */
void add_transfers(const plan *p, int chain_index, tiles found, layer **layers, int *count);

#endif
