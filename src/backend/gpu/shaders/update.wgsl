// Adds the penalties' gradients to a quad of the batch's summed gradient, and takes the optimiser's step.

fn $descend(i: u32, j: u32, sum: vec4f) {
    let w = $weights(i, j);
    // All three are asked for at once, so that the lane waits for memory only once.
    var m = $beta1 * $first_moments(i, j);
    var v = $beta2 * $second_moments(i, j);
    var g = sum / $batch;
    var rate = $bias_rate;
    var shrinkage = vec4f();
    if i != $bias_row {
        let grown = 1 + w * w;
        g += 2 * $decay * w + 2 * $elimination * w / (grown * grown);
        rate = $rate;
        shrinkage = $decoupled_decay * w;
    }
    m += select(1, 1 - $beta1, $is_adam == 1) * g;
    v += (1 - $beta2) * g * g;
    let adams = m * now.first_correction * inverseSqrt(v * now.second_correction + 1e-16);
    let direction = select(m, adams, $is_adam == 1);
    $set_first_moments(i, j, m);
    $set_second_moments(i, j, v);
    $set_weights(i, j, w - now.share * rate * (direction + shrinkage));
}
