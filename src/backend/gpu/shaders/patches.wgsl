// The patches of images as the side of a product. They are never written down.

// Where a cell of the patch in row `i` of the map is in its image, or `PADDED`.
const $PADDED = 0xffffffffu;
fn $source(i: u32, cell: u32) -> u32 {
    // Above and to the left of the image, this wraps round.
    let pixel = $pair(i % $PLACE_COUNT, $PLACES) * $STRIDE + $pair(cell / $CHANNELS, $PATCH) - $PADDING;
    let is_inside = all(pixel < $IMAGE) && cell < $PATCH_CELLS;
    return select($PADDED, $flat(pixel, $IMAGE) * $CHANNELS + cell % $CHANNELS, is_inside);
}

fn $patch_cell(i: u32, cell: u32) -> f32 {
    let source = $source(i, cell);
    return $images(i / $PLACE_COUNT, source / 4)[source % 4];
}

fn $inputs(i: u32, j: u32) -> vec4f {
    if $CHANNELS % 4 == 0 {
        return $images(i / $PLACE_COUNT, $source(i, 4 * j) / 4);
    }
    return vec4f($patch_cell(i, 4 * j), $patch_cell(i, 4 * j + 1), $patch_cell(i, 4 * j + 2), $patch_cell(i, 4 * j + 3));
}
