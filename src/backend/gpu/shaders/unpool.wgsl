// One delta of the map: its share of the gradient of each pool that covers it, times θ'(s).

fn $cell(i: u32, unit: u32) {
    let image = i / $PLACE_COUNT;
    let place = $pair(i % $PLACE_COUNT, $PLACES);
    let first = $first_over(place, $POOL, $POOL_STRIDE);
    let end = min(place / $POOL_STRIDE + 1, $POOLS);
    var sum = 0f;
    for (var y = first.x; y < end.x; y++) {
        for (var x = first.y; x < end.y; x++) {
            let output = $flat(vec2u(y, x), $POOLS) * $UNITS + unit;
            if $IS_MAX == 0 || $winners[image * $POOLS.x * $POOLS.y * $UNITS + output] == i % $PLACE_COUNT {
                sum += $of_outputs(image, output) * $kept(image, output / 4)[output % 4];
            }
        }
    }
    let share = select(1 / f32($POOL.x * $POOL.y), 1f, $IS_MAX == 1);
    $set_deltas(i, unit, share * sum * slope($activation, vec4f($map(i, unit))).x);
}
