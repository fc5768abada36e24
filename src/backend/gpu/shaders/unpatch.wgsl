// The gradient of one cell of an image: the sum of those of its copies in patches.

fn $cell(image: u32, cell: u32) {
    let pixel = $pair(cell / $CHANNELS, $IMAGE) + $PADDING;
    let first = $first_over(pixel, $PATCH, $STRIDE);
    let end = min(pixel / $STRIDE + 1, $PLACES);
    var sum = 0f;
    for (var y = first.x; y < end.x; y++) {
        for (var x = first.y; x < end.y; x++) {
            let copy = $flat(pixel - vec2u(y, x) * $STRIDE, $PATCH) * $CHANNELS + cell % $CHANNELS;
            sum += $of_patches(image * $PLACE_COUNT + $flat(vec2u(y, x), $PLACES), copy);
        }
    }
    $set_of_images(image, cell, sum);
}
