// The product in `f32`. A lane keeps EACH × EACH blocks of sums in its registers. A small tile needs few
// lanes, so several slices of them share out the depth.

const $THREADS = $SIDE / $EACH;
const $SLICES = LANES / ($THREADS * $THREADS);
// The quads of one block of depth. The odd one keeps lanes off each other's banks.
const $PITCH = 4 * $SIDE + 1;
const $RIGHT = $DEEP * $PITCH;

// Half of the lanes fetch for each side.
fn $fetch(tile: $Tile, depth: u32, lane: u32) -> mat4x4f {
    if lane < LANES / 2 {
        return $left_block(tile.down, depth, lane);
    }
    return $right_block(tile.across, depth, lane - LANES / 2);
}

// Shares a block, as one quad for each step of depth.
fn $share(block: mat4x4f, lane: u32) {
    let slot = lane % (LANES / 2);
    var at = lane / (LANES / 2) * $RIGHT;
    var quads = block;
    if select($right_IS_DEEP, $left_IS_DEEP, lane < LANES / 2) {
        at += slot / $SIDE * $PITCH + slot % $SIDE;
    } else {
        at += slot % $DEEP * $PITCH + slot / $DEEP;
        quads = transpose(block);
    }
    tiles[at + #q * $SIDE] = quads[#q];
}

// sum + a·bᵀ
fn $outer(sum: mat4x4f, a: vec4f, b: vec4f) -> mat4x4f {
    return mat4x4f(fma(a.xxxx, b, sum[0]), fma(a.yyyy, b, sum[1]), fma(a.zzzz, b, sum[2]), fma(a.wwww, b, sum[3]));
}

fn $main(group: u32, lane: u32) {
    let tile = $locate(group);
    let x = lane % $THREADS;
    let y = lane / $THREADS % $THREADS;
    let slice = lane / ($THREADS * $THREADS);
    var sum#r#c = mat4x4f();

    var block = $fetch(tile, tile.start, lane);
    for (var depth = tile.start; depth < tile.end; depth += $DEEP) {
        $share(block, lane);
        workgroupBarrier();
        // The next blocks travel while these are multiplied.
        if depth + $DEEP < tile.end {
            block = $fetch(tile, depth + $DEEP, lane);
        }
        for (var turn = 0u; turn < $DEEP / $SLICES; turn++) {
            let at = (turn * $SLICES + slice) * $PITCH;
            let a#q#r = tiles[at + #q * $SIDE + #r * $THREADS + y];
            let b#q#c = tiles[at + #q * $SIDE + #c * $THREADS + x + $RIGHT];
            sum#r#c = $outer(sum#r#c, a#q#r, b#q#c);
        }
        workgroupBarrier();
    }

    // The slices' sums meet in shared memory, one block of each lane at a time.
    const QUADS = 4 * $THREADS * $THREADS;
    for (var turn = 0u; turn < $EACH * $EACH; turn++) {
        if turn == #r * $EACH + #c { block = sum#r#c; }
        tiles[slice * QUADS + (4 * y + #q) * $THREADS + x] = block[#q];
        workgroupBarrier();
        for (var quad = lane; quad < QUADS; quad += LANES) {
            var sum = vec4f();
            for (var other = 0u; other < $SLICES; other++) {
                sum += tiles[other * QUADS + quad];
            }
            let corner = vec2u(turn / $EACH * 4, turn % $EACH) * $THREADS;
            $deliver(tile, corner.x + quad / $THREADS, corner.y + quad % $THREADS, sum);
        }
        workgroupBarrier();
    }
}
