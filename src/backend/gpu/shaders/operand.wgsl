// One side of a product. Neighbouring slots take neighbouring blocks of memory, whichever way it lies.

// The blocks in a row of what a workgroup holds at a time.
const $OPERAND_WIDTH = select($DEEP, $SIDE, $OPERAND_IS_DEEP);

// The block for a `slot`, of those from `edge` on that start at `depth`.
fn $OPERAND_block(edge: u32, depth: u32, slot: u32) -> mat4x4f {
    let i = 4 * (select(edge, depth, $OPERAND_IS_DEEP) + slot / $OPERAND_WIDTH);
    let j = select(depth, edge, $OPERAND_IS_DEEP) + slot % $OPERAND_WIDTH;
    return mat4x4f($OPERAND(i, j), $OPERAND(i + 1, j), $OPERAND(i + 2, j), $OPERAND(i + 3, j));
}
