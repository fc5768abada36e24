//! Small random shifts of whole images, which leave their answers as they are.

use crate::random::Key;

/// Each image moves by up to `most` pixels along each axis. Its edge fills the room that it leaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shift {
    pub image: [usize; 3],
    pub most: [usize; 2],
}

impl Shift {
    /// How far the row with this `key` moves, up and to the left.
    pub fn draw(&self, key: Key) -> [isize; 2] {
        [0, 1].map(|axis| {
            key.child(axis as u64).below(2 * self.most[axis] + 1) as isize
                - self.most[axis] as isize
        })
    }

    /// `out[y, x] = image[y + dy, x + dx]`, with both coordinates kept inside.
    pub fn apply(&self, out: &mut [f32], image: &[f32], [dy, dx]: [isize; 2]) {
        let [height, width, channels] = self.image;
        let (line, gap) = (width * channels, dx.unsigned_abs().min(width - 1) * channels);
        for (y, out) in out.chunks_exact_mut(line).enumerate() {
            let source = &image[y.saturating_add_signed(dy).min(height - 1) * line..][..line];
            let (from, to, room, edge) = match dx {
                ..0 => (0, gap, 0..gap, &source[..channels]),
                0.. => (gap, 0, line - gap..line, &source[line - channels..]),
            };
            out[to..][..line - gap].copy_from_slice(&source[from..][..line - gap]);
            out[room].iter_mut().zip(edge.iter().cycle()).for_each(|(cell, &edge)| *cell = edge);
        }
    }
}
