// A workgroup writes one row of a batch: an unlabelled one, moved in its worst direction, masked and
// shifted, or after those a labelled one as it is.

fn $main(i: u32, lane: u32) {
    var squares = 0f;
    for (var j = lane; j < $width && i < $unlabelled; j += LANES) {
        squares += $worst(i, j) * $worst(i, j);
    }
    let length = sqrt(team_sum(lane, squares)) + 1e-25;
    let key = child(step_stream(UNLABELLED_MASKING), i);
    let shift = child(step_stream(UNLABELLED_SHIFTS), i);
    for (var j = lane; j < $width; j += LANES) {
        if i < $unlabelled {
            let cell = $unshifted(j, shift);
            let moved = $clean(i, cell) + now.reach * ($worst(i, cell) / length);
            $set_joined(i, j, moved * f32(draw(key, cell) >= now.masking) / (1 - now.masking));
        } else {
            $set_joined(i, j, $labelled(i - $unlabelled, j));
        }
    }
}
