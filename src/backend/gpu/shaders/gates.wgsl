// A workgroup takes the step of one gate, as `Gates::descend` does.

// The gate's inputs among the members, and what it has learned.
struct $Gate { start: u32, end: u32, steps: f32, m: f32, v: f32 }

fn $main(number: u32, lane: u32) {
    var gate = $gates[number];
    let count = gate.end - gate.start;
    var share = 0f;
    for (var cell = lane; cell < now.rows * count; cell += LANES) {
        let j = $members[gate.start + cell % count];
        share += $inputs(cell / count, j) * $of_inputs(cell / count, j);
    }
    let sum = team_sum(lane, share);
    if lane > 0 {
        return;
    }
    let value = $factors(0, $members[gate.start]);
    let g = sum / $batch + $penalty * value;
    gate.steps += 1;
    gate.m = $beta1 * gate.m + (1 - $beta1) * g;
    gate.v = $beta2 * gate.v + (1 - $beta2) * g * g;
    $gates[number] = gate;
    let filled = 1 - pow(vec2f($beta1, $beta2), vec2f(gate.steps));
    let change = now.share * $rate * gate.m / filled.x * inverseSqrt(gate.v / filled.y + 1e-16);
    let next = clamp(value * exp(-change), exp(-$limit), exp($limit));
    for (var member = gate.start; member < gate.end; member++) {
        $set_factors(0, $members[member], next);
    }
}
