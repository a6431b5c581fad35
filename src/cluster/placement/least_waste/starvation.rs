//! How much of one resource is of no use for lack of another.
//!
//! If requests bring 8 cores to a GPU, a node with 4 GPUs and 16 cores free has 2 GPUs starved.
//! The answer is averaged over the mix, and depends only on the ratio of the two, so it is a table.

/// The table's last point, at which nothing counts as starved.
const POINTS: usize = 64;

/// The point at which a node has just the ratio that the mix has on average.
const MEAN_POINT: f64 = 20.0;

/// Requests of different ratios make up for each other on a node, so a slight shortage costs
/// less than the average suggests. This much of the shortage counts only by its square.
const SQUARED: f64 = 0.6;

#[derive(Clone, Debug)]
pub(super) struct Starvation {
    /// The part that is starved, at evenly spaced ratios. The last point is there twice.
    starved: [f64; POINTS + 2],
    points_per_ratio: f64,
}

impl Default for Starvation {
    fn default() -> Self {
        Self { starved: [0.0; POINTS + 2], points_per_ratio: 0.0 }
    }
}

impl Starvation {
    /// Learns from what each shape asks for in all: of the resource, and of what feeds it.
    pub(super) fn new(asked: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let (all, all_feed) = asked.clone().fold((0.0, 0.0), |sum, x| (sum.0 + x.0, sum.1 + x.1));
        if all == 0.0 || all_feed == 0.0 {
            return Self::default();
        }
        let mut table = Self { points_per_ratio: MEAN_POINT * all / all_feed, ..Self::default() };
        for (amount, feed) in asked.filter(|&(amount, feed)| amount > 0.0 && feed > 0.0) {
            let (part, fed_per_point) = (amount / all, amount / feed / table.points_per_ratio);
            for (point, starved) in (0u8..).zip(&mut table.starved[..POINTS]) {
                *starved += part * (1.0 - f64::from(point) * fed_per_point).max(0.0);
            }
        }
        table.starved.iter_mut().for_each(|part| *part *= 1.0 - SQUARED + SQUARED * *part);
        table
    }

    /// How much of `amount` is starved on a node that has `feed` free.
    #[inline]
    pub(super) fn of(&self, amount: f64, feed: f64) -> f64 {
        let at = (feed * self.points_per_ratio / amount.max(1e-6)).min(POINTS as f64);
        let point = at as u8;
        let (below, above) =
            (self.starved[usize::from(point)], self.starved[usize::from(point) + 1]);
        amount * (below + (above - below) * (at - f64::from(point)))
    }
}
