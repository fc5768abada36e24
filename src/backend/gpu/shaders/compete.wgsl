// One cell of a code. It survives if it is among its row's `winners` largest, and its column's largest in
// its group of `rivals`. The rows may be those of many batches.

fn $cell(i: u32, j: u32) {
    let y = $outputs(i, j);
    var above = 0u;
    for (var unit = 0u; unit < $cells_across && $winners < $cells_across; unit++) {
        above += u32($outputs(i, unit) > y);
    }
    var survives = above < $winners;
    let start = i - i % $batch % $rivals;
    let end = min(min(start + $rivals, i - i % $batch + $batch), $cell_count() / $cells_across);
    for (var row = start; row < end; row++) {
        survives &= !($outputs(row, j) > y);
    }
    let factor = f32(survives) * $kept(i, j / 4)[j % 4];
    $set_factors(i, j, factor);
    $set_passed(i, j, y * factor);
}
