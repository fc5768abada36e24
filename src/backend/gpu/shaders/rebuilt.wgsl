// The squared error of one column of a row, and its deltas. A category's outputs go through a softmax.

struct $Span { start: u32, end: u32, is_category: u32 }

fn $cell(i: u32, column: u32) {
    let span = $spans[column];
    let normaliser = $normaliser(i, span.start, span.end);
    var error = 0f;
    for (var j = span.start; j < span.end; j++) {
        let y = select($score(i, j), $probability(i, j, normaliser), span.is_category == 1);
        let residual = select(y - $targets(i, j), 0f, is_gap($targets(i, j)));
        error += residual * residual * $counts(i, j);
        $set_deltas(i, j, $gain * residual * $counts(i, j));
    }
    $set_errors(i, column, $errors(i, column) + error);
}
