// The product on cooperative matrices (tensor cores): `f16` factors and `f32` sums. Each subgroup keeps
// DOWN × ACROSS fragments of sums, and a fragment is FRAGMENT cells each way.

const $DOWN = $TILE / 64;
const $ACROSS = $TILE / 32;
const $SUBGROUP = $FRAGMENT * $FRAGMENT / 8;
const $SUBGROUPS_ACROSS = 32 / $FRAGMENT;
// Rows are padded by 16 bytes, which keeps fragments aligned and off each other's banks.
const $LEFT_PITCH = $left_WIDTH + 2;
const $RIGHT_PITCH = $right_WIDTH + 2;

// Where the fragment number `edge` starts, `depth` cells in.
fn $place(is_deep: bool, pitch: u32, edge: u32, depth: u32) -> u32 {
    return select(edge * $FRAGMENT * pitch + depth / 4, depth * pitch + edge * $FRAGMENT / 4, is_deep);
}

fn $main(group: u32, lane: u32) {
    let tile = $locate(group);
    let subgroup = lane / $SUBGROUP;
    let y = subgroup / $SUBGROUPS_ACROSS * $DOWN;
    let x = subgroup % $SUBGROUPS_ACROSS * $ACROSS;
    var sum#r#c = coop_matSIZE<f32, C>();

    var left = $left_block(tile.down, tile.start, lane);
    var right = $right_block(tile.across, tile.start, lane);
    for (var depth = tile.start; depth < tile.end; depth += $DEEP) {
        lefts[(lane / $left_WIDTH * 4 + #q) * $LEFT_PITCH + lane % $left_WIDTH] = vec4h(left[#q]);
        rights[(lane / $right_WIDTH * 4 + #q) * $RIGHT_PITCH + lane % $right_WIDTH] = vec4h(right[#q]);
        workgroupBarrier();
        // The next blocks travel while these are multiplied.
        if depth + $DEEP < tile.end {
            left = $left_block(tile.down, depth + $DEEP, lane);
            right = $right_block(tile.across, depth + $DEEP, lane);
        }
        for (var k = 0u; k < 4 * $DEEP; k += $FRAGMENT) {
            let a#r = LOAD_LEFT<coop_matSIZE<f16, A>>(&lefts[$place($left_IS_DEEP, $LEFT_PITCH, y + #r, k)], $LEFT_PITCH);
            let b#c = LOAD_RIGHT<coop_matSIZE<f16, B>>(&rights[$place($right_IS_DEEP, $RIGHT_PITCH, x + #c, k)], $RIGHT_PITCH);
            sum#r#c = coopMultiplyAdd(a#r, b#c, sum#r#c);
        }
        workgroupBarrier();
    }

    // Which lane has which sum is the driver's secret, so fragments pass through shared memory.
    const WIDTH = $FRAGMENT / 4;
    let own = subgroup * $FRAGMENT * WIDTH;
    for (var turn = 0u; turn < $DOWN * $ACROSS; turn++) {
        if turn == #r * $ACROSS + #c { coopStoreT(sum#r#c, &fragments[own], WIDTH); }
        workgroupBarrier();
        for (var quad = lane % $SUBGROUP; quad < $FRAGMENT * WIDTH; quad += $SUBGROUP) {
            let corner = vec2u((y + turn / $ACROSS) * $FRAGMENT, (x + turn % $ACROSS) * WIDTH);
            $deliver(tile, corner.x + quad / WIDTH, corner.y + quad % WIDTH, fragments[own + quad]);
        }
        workgroupBarrier();
    }
}
