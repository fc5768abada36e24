// A local layer's sizes, which are constants since every cell's address divides by them. Pairs are down
// and across. A row of the map is one place of one image.

const $PLACE_COUNT = $PLACES.x * $PLACES.y;
const $PATCH_CELLS = $PATCH.x * $PATCH.y * $CHANNELS;

fn $pair(number: u32, sides: vec2u) -> vec2u {
    return vec2u(number / sides.y, number % sides.y);
}

fn $flat(pair: vec2u, sides: vec2u) -> u32 {
    return pair.x * sides.y + pair.y;
}

// The first of the windows of some `size` and `stride` that cover a `pixel`.
fn $first_over(pixel: vec2u, size: vec2u, stride: vec2u) -> vec2u {
    return (max(pixel + stride, size) - size) / stride;
}
