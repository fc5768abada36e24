// One output of a local layer, and which place of its pool has won.

fn $cell(image: u32, output: u32) {
    let corner = $pair(output / $UNITS, $POOLS) * $POOL_STRIDE;
    var sum = 0f;
    var best = 0f;
    var winner = 0u;
    for (var own = 0u; own < $POOL.x * $POOL.y; own++) {
        let place = $flat(corner + $pair(own, $POOL), $PLACES);
        let y = $map(image * $PLACE_COUNT + place, output % $UNITS);
        sum += y;
        if own == 0 || y > best {
            best = y;
            winner = place;
        }
    }
    let pooled = select(sum / f32($POOL.x * $POOL.y), best, $IS_MAX == 1);
    $set_outputs(image, output, pooled * $kept(image, output / 4)[output % 4]);
    $winners[image * $cells_across + output] = winner;
}
