// A workgroup finds what the penalties need of one unit: its mean output ρ, its Σᵢ Wᵢⱼ², and the factor
// by which the contractive penalty's derivative by each of its weights is that weight.

fn $main(unit: u32, lane: u32) {
    var sums = vec3f();
    for (var i = lane; i < now.rows; i += LANES) {
        let y = $outputs(i, unit);
        let steepness = slope($activation, vec4f(y)).x;
        sums += vec3f(y / f32(now.rows), 0, 2 * $contraction * steepness * steepness);
    }
    for (var i = lane; i < $fan_in; i += LANES) {
        sums.y += $weights(i, unit) * $weights(i, unit);
    }
    for (var row = 0u; row < 3; row++) {
        let sum = team_sum(lane, sums[row]);
        if lane == 0 {
            $set_statistics(row, unit, sum);
        }
    }
}
