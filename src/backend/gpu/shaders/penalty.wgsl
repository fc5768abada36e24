// The penalties' derivative by the outputs `y` of the quad `j`, as in `Code::derivatives`.
fn $penalty(j: u32, y: vec4f) -> vec4f {
    // The derivative of θ'(s) by y.
    var bend = vec4f();
    if $activation == TANH {
        bend = -2 * y;
    } else if $activation == LOGISTIC {
        bend = 1 - 2 * y;
    }
    let mean = clamp($statistics(0, j), vec4f(1e-6), vec4f(1 - 1e-6));
    return select(vec4f($l1), vec4f(-$l1), y < vec4f())
        + $kl_weight * (mean - $kl_target) / (mean * (1 - mean))
        + 2 * $contraction * slope($activation, y) * bend * $statistics(1, j);
}
