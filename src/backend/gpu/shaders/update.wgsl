// Adds the penalties' gradients to a quad of the batch's summed gradient, and takes the optimiser's step.

fn $descend(i: u32, j: u32, sum: vec4f) {
    let w = $weights(i, j);
    var g = sum / $batch;
    var rate = $bias_rate;
    var shrinkage = vec4f();
    if i != $bias_row {
        let grown = 1 + w * w;
        g += 2 * $decay * w + 2 * $elimination * w / (grown * grown);
        rate = $rate;
        shrinkage = $decoupled_decay * w;
    }
    var m = $beta1 * $first_moments(i, j);
    var direction = m + g;
    if $is_adam == 1 {
        m += (1 - $beta1) * g;
        let v = $beta2 * $second_moments(i, j) + (1 - $beta2) * g * g;
        $set_second_moments(i, j, v);
        direction = m * now.first_correction * inverseSqrt(v * now.second_correction + 1e-16);
    } else {
        m = direction;
    }
    $set_first_moments(i, j, m);
    $set_weights(i, j, w - now.share * rate * (direction + shrinkage));
}
