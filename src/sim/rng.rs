//! Seeded randomness.

use std::time::Duration;

/// SplitMix64.
#[derive(Clone, Debug)]
pub(super) struct Rng(pub(super) u64);

impl Rng {
    pub(super) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// A number from `low` to `high`, both included.
    pub(super) fn between(&mut self, low: u32, high: u32) -> u32 {
        low + (((self.next() >> 32) * (u64::from(high - low) + 1)) >> 32) as u32
    }

    pub(super) fn chance(&mut self, percent: u32) -> bool {
        self.between(0, 99) < percent
    }

    pub(super) fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.between(0, (items.len() as u32).checked_sub(1)?) as usize)
    }

    pub(super) fn choose<T: Copy, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.between(0, N as u32 - 1) as usize]
    }

    /// Up to `secs` seconds, in tenths, so that things also happen at the same moment.
    pub(super) fn delay(&mut self, secs: u32) -> Duration {
        Duration::from_millis(100 * u64::from(self.between(0, secs * 10)))
    }
}
