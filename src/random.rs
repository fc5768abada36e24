//! Random numbers as a hash of a key and a place, so that they do not depend on who draws them, or
//! in what order.

/// What a stream of random numbers is for.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    // Below the seed, or below a stage.
    Stages,
    Weights,
    Biases,
    HoldOut,
    Calibration,
    Epochs,
    Validation,
    Folds,
    Members,
    // Below an epoch's window of rows.
    Shuffle,
    Steps,
    // Below a step.
    Noise,
    Dropout,
    HiddenCells,
    HiddenShares,
    Refills,
    Unlabelled,
    Nudge,
    UnlabelledMasking,
    Shifts,
    UnlabelledShifts,
    // Below a stage. A stream's number is its place here, so new ones go last.
    Patches,
}

/// Names one independent stream of random numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Key(pub u64);

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

impl Key {
    /// The stream for one purpose below this one.
    #[inline]
    pub fn stream(self, stream: Stream) -> Self {
        self.child(u64::MAX / 2 + stream as u64)
    }

    /// The stream numbered `index` below this one (SplitMix64's mixing).
    #[inline]
    pub fn child(self, index: u64) -> Self {
        let mut x = self.skip(index.wrapping_add(1)).0;
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(x ^ (x >> 31))
    }

    /// The key whose children are this one's from number `count` on. A micro-batch thus draws what
    /// its rows would in the whole batch.
    #[inline]
    pub fn skip(self, count: u64) -> Self {
        Self(self.0.wrapping_add(count.wrapping_mul(GOLDEN_RATIO)))
    }

    /// The number in (0, 1) for a `column` of the row with this key: MurmurHash3's finaliser, with
    /// half of the key mixed in before each multiplication.
    #[inline]
    pub fn uniform(self, column: usize) -> f32 {
        let x = (column as u32).wrapping_add(self.0 as u32).wrapping_mul(0x85eb_ca6b);
        let x = (x ^ (x >> 13) ^ (self.0 >> 32) as u32).wrapping_mul(0xc2b2_ae35);
        let x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
        // An odd mantissa in [1, 2) keeps the result off both 0 and 1.
        f32::from_bits((x >> 9) | 0x3f80_0001) - 1.0
    }

    /// A number in `0..limit`.
    #[inline]
    pub fn below(self, limit: usize) -> usize {
        ((u128::from(self.0) * limit as u128) >> 64) as usize
    }

    /// Up to `count` rising numbers below `limit`, one from each of equal stretches. Such a sample
    /// suits sorted and periodic rows alike.
    pub fn spread(self, count: usize, limit: usize) -> Vec<usize> {
        self.spread_in_turn(count, limit, 0)
    }

    /// The same, each moved on by `turn` within its stretch. As many turns as a stretch is long cover all.
    pub fn spread_in_turn(self, count: usize, limit: usize, turn: usize) -> Vec<usize> {
        let count = count.min(limit);
        (0..count).map(|stretch| self.pick(stretch, count, limit, turn)).collect()
    }

    /// Whether `number` is in the [`spread`](Self::spread) of `count` numbers below `limit`.
    pub fn spreads_to(self, number: usize, count: usize, limit: usize) -> bool {
        let stretch = ((number + 1) as u128 * count as u128).div_ceil(limit as u128) as usize;
        count > 0 && self.pick(stretch - 1, count, limit, 0) == number
    }

    fn pick(self, stretch: usize, count: usize, limit: usize, turn: usize) -> usize {
        let start = |stretch: usize| (stretch as u128 * limit as u128 / count as u128) as usize;
        let (start, len) = (start(stretch), start(stretch + 1) - start(stretch));
        start + (self.child(stretch as u64).below(len) + turn) % len
    }
}
