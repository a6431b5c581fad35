//! A hash for ids that mostly come in order. Four consecutive numbers are neighbours in a table,
//! which saves a cache miss for most ids once the table has outgrown the caches.

#[inline]
pub(crate) fn scatter(number: u64) -> u64 {
    // A table picks a bucket by the low bits, and tells neighbours apart by the top ones.
    let block = (number >> 2).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (block ^ block >> 32) << 2 ^ (number & 3).wrapping_mul(1 << 60 | 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_share_a_group_of_buckets_and_differ_in_their_top_bits() {
        let [first, second] = [40, 41].map(scatter);
        assert_eq!(first as u32 >> 2, second as u32 >> 2);
        assert_ne!(first >> 57, second >> 57);
    }
}
