// A row's cross-entropy, and its derivative by the scores. A row of targets is a distribution times
// the row's weight.

fn $cell(i: u32, unused: u32) {
    let normaliser = $normaliser(i, 0, $classes);
    var weight = 0f;
    for (var j = 0u; j < $classes; j++) {
        weight += $wanted(i, j);
    }
    var error = 0f;
    for (var j = 0u; j < $classes; j++) {
        let p = $probability(i, j, normaliser);
        error -= $wanted(i, j) * log(max(p, 1e-30));
        // `max` may swallow a NaN, which has to show as divergence.
        error = select(GAP, error, (bitcast<u32>($score(i, j)) & 0x7fffffff) < 0x7f800000);
        if j >= $unscored {
            $set_deltas(i, j - $unscored, p * weight - $wanted(i, j));
        }
    }
    if i >= $unlabelled {
        $set_errors(i, 0, $errors(i, 0) + error);
    }
}
