// What both product kernels share. A workgroup sums one TILE × TILE square of the result over one part of
// the depth, DEEP blocks at a time. A block is 4 × 4 cells, and positions here count blocks.

const $SIDE = $TILE / 4;

struct $Tile {
    // The first block, down and across.
    down: u32,
    across: u32,
    part: u32,
    // The stretch of the depth.
    start: u32,
    end: u32,
}

fn $locate(group: u32) -> $Tile {
    let square = group / $parts;
    let part = group % $parts;
    let depth = ceiling($depth(), 4);
    let each = ceiling(ceiling(depth, $DEEP), $parts) * $DEEP;
    let corner = vec2u(square / $tiles_across, square % $tiles_across) * $SIDE;
    return $Tile(corner.x, corner.y, part, part * each, min(depth, (part + 1) * each));
}

// Hands on four sums of the tile, unless they are beyond the result's edge.
fn $deliver(tile: $Tile, row: u32, quad: u32, sum: vec4f) {
    let i = 4 * tile.down + row;
    let j = tile.across + quad;
    if i < $height() && j < $quads {
        $emit(tile.part, i, j, sum);
    }
}
