// The cell that `Shift::apply` moves to the place `cell` of the image with this `key`.
fn $unshifted(cell: u32, key: vec2u) -> u32 {
    let most = vec2u($most_down, $most_across);
    if all(most == vec2u()) {
        return cell;
    }
    let pixel = cell / $channels;
    let drawn = vec2u(below(child(key, 0), 2 * most.x + 1), below(child(key, 1), 2 * most.y + 1));
    let moved = max(vec2u(pixel / $line, pixel % $line) + drawn, most) - most;
    return (min(moved.x, $lines - 1) * $line + min(moved.y, $line - 1)) * $channels + cell % $channels;
}
