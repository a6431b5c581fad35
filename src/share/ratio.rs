//! Fractions that compare exactly, however large their terms.

use std::cmp::Ordering;

/// `above / (below * weight)`. Neither `below` nor `weight` is zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ratio {
    above: u128,
    below: u128,
    weight: u32,
}

impl Ratio {
    pub(super) const ZERO: Self = Self { above: 0, below: 1, weight: 1 };

    /// A `below` of zero counts as one, the smallest amount that there is.
    pub(super) fn new(above: u128, below: u128) -> Self {
        Self { above, below: below.max(1), weight: 1 }
    }

    pub(super) fn over(self, weight: u32) -> Self {
        Self { weight: weight.max(1), ..self }
    }

    pub(super) fn is_under_one(self) -> bool {
        self.below.checked_mul(self.weight.into()).is_none_or(|one| self.above < one)
    }

    /// For people to read, and for costs. No order of queues rests on it.
    pub(super) fn approximate(self) -> f64 {
        self.above as f64 / self.below as f64 / f64::from(self.weight)
    }
}

/// The digits of a product in base 2^64, most significant first.
fn product(factors: [u128; 3]) -> [u64; 6] {
    let mut digits = [1, 0, 0, 0, 0, 0];
    for factor in factors {
        let mut sum = [0; 6];
        for (shift, half) in [factor & u128::from(u64::MAX), factor >> 64].into_iter().enumerate() {
            let mut carry = 0;
            for (sum, digit) in sum[shift..].iter_mut().zip(digits) {
                carry += u128::from(*sum) + u128::from(digit) * half;
                (*sum, carry) = (carry as u64, carry >> 64);
            }
        }
        digits = sum;
    }
    digits.reverse();
    digits
}

impl Ord for Ratio {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if (self.below, self.weight) == (other.below, other.weight) {
            return self.above.cmp(&other.above);
        }
        let terms = self.above | self.below | other.above | other.below;
        if self.weight == other.weight && terms <= u64::MAX.into() {
            return (self.above * other.below).cmp(&(other.above * self.below));
        }
        compare_products(
            [self.above, other.below, other.weight.into()],
            [other.above, self.below, self.weight.into()],
        )
    }
}

fn compare_products(mine: [u128; 3], theirs: [u128; 3]) -> Ordering {
    let small = |[a, b, c]: [u128; 3]| a.checked_mul(b)?.checked_mul(c);
    match small(mine).zip(small(theirs)) {
        Some((mine, theirs)) => mine.cmp(&theirs),
        None => product(mine).cmp(&product(theirs)),
    }
}

impl PartialOrd for Ratio {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_that_differ_in_the_last_of_256_bits_are_told_apart() {
        let most = u128::MAX;
        assert!(Ratio::new(most - 2, most - 1) < Ratio::new(most - 1, most));
        assert!(Ratio::new(most, most).over(u32::MAX) < Ratio::new(most, most - 1).over(u32::MAX));
        assert_eq!(Ratio::new(most / 3 * 3, most - 1).over(3), Ratio::new(most / 3, most - 1));
    }
}
