// The softmax of `$score` over some places of a row.

// The highest score, and the sum of the powers once that is taken off.
fn $normaliser(i: u32, start: u32, end: u32) -> vec2f {
    var top = $score(i, start);
    for (var j = start + 1; j < end; j++) {
        top = max(top, $score(i, j));
    }
    var sum = 0f;
    for (var j = start; j < end; j++) {
        sum += exp($score(i, j) - top);
    }
    return vec2f(top, sum);
}

fn $probability(i: u32, j: u32, normaliser: vec2f) -> f32 {
    return exp($score(i, j) - normaliser.x) / normaliser.y;
}
