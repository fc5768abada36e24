// From the records to the cells of the rows that are being loaded, as `Corruption::apply` has them.

struct $Column { low: f32, high: f32, is_category: u32 }
struct $Noise { kind: u32, probability: f32, deviation: f32, donors_per_unit: f32 }

fn $record(i: u32, place: u32) -> f32 {
    return $records($order[now.first + i], place);
}

// A cell after each noise in turn. The rows may be those of many batches.
fn $noisy(i: u32, j: u32) -> f32 {
    var cell = $record(i, j);
    for (var number = 0u; number < $noise_count; number++) {
        let noise = $noises[number];
        let column = $columns[j];
        let key = child(stream(child(now.key, i / $batch), NOISE), number);
        let u = draw(child(key, i % $batch), j);
        if is_gap(cell) && $is_encoded == 0 {
            cell = 0;
        }
        if noise.kind == $GAUSSIAN && column.is_category == 0 {
            cell = select(cell + noise.deviation * normal_quantile(u), GAP, is_gap(cell));
        } else if u >= noise.probability {
            continue;
        } else if noise.kind == $MASKING {
            cell = GAP;
        } else if noise.kind == $SALT_AND_PEPPER && column.is_category == 0 {
            cell = select(column.low, column.high, u >= noise.probability / 2);
        } else {
            cell = $donors[min(u32(u * noise.donors_per_unit), $donor_count - 1) * $column_count + j];
        }
    }
    return cell;
}

// How a network's input, or a target, follows from one cell, as in `Encoding`.
struct $Recipe {
    kind: u32,
    column: u32,
    // Of a category: its levels among the slots, and this indicator's number.
    first_level: u32,
    levels: u32,
    slot: u32,
    // Of a ramp.
    start: f32,
    slope: f32,
    // What centres an indicator or a ramp.
    mean: f32,
}

// `gap` stands for a gap or an unseen level. The mean is taken off `centring` times.
fn $encode(recipe: $Recipe, cell: f32, gap: f32, centring: f32) -> f32 {
    var slot = $UNSEEN;
    if cell >= 0 && cell < f32(recipe.levels) {
        slot = $slots[recipe.first_level + u32(cell)];
    }
    let is_missing = select(is_gap(cell), slot == $UNSEEN, recipe.levels > 0);
    if recipe.kind == $FLAG {
        return f32(is_missing);
    }
    if is_missing {
        return gap;
    }
    switch recipe.kind {
        case $INDICATOR: { return f32(slot == recipe.slot) - centring * recipe.mean; }
        case $RAMP: { return saturate((cell - recipe.start) * recipe.slope) - recipe.mean; }
        default: { return cell; }
    }
}
