//! Expects a job to run as long as its user's last two did.

use std::time::Duration;

use crate::model::Map;

/// When so many are kept, the older half is forgotten.
const MAX_ENTRIES: usize = 1 << 16;

/// A user, and the size of the jobs, or `None` for jobs of any size.
pub(super) type Sort = (String, Option<u64>);

#[derive(Clone, Copy, Debug)]
struct Entry {
    /// The last two run times, oldest first. After only one job, both are its run time.
    runs: [Duration; 2],
    learnt: u64,
}

#[derive(Debug, Default)]
pub(super) struct RunTimes {
    entries: Map<Sort, Entry>,
    learnt: u64,
}

impl RunTimes {
    /// The mean of the user's last two jobs of this size or, if there were none, of any size.
    pub(super) fn expected(&self, user: &str, size: u64) -> Option<Duration> {
        let entry = [Some(size), None]
            .into_iter()
            .find_map(|size| self.entries.get(&(user.to_owned(), size)))?;
        Some(entry.runs[0] / 2 + entry.runs[1] / 2)
    }

    pub(super) fn learn(&mut self, user: &str, size: u64, ran: Duration) {
        for sort in [Some(size), None].map(|size| (user.to_owned(), size)) {
            let before = self.entries.get(&sort).map_or(ran, |entry| entry.runs[1]);
            self.set(sort, [before, ran]);
        }
    }

    pub(super) fn set(&mut self, sort: Sort, runs: [Duration; 2]) {
        self.learnt += 1;
        self.entries.insert(sort, Entry { runs, learnt: self.learnt });
        if self.entries.len() >= MAX_ENTRIES {
            let oldest_kept = self.learnt - MAX_ENTRIES as u64 / 2;
            self.entries.retain(|_, entry| entry.learnt > oldest_kept);
        }
    }

    /// All that it knows, the oldest first.
    pub(super) fn all(&self) -> impl Iterator<Item = (&Sort, [Duration; 2])> {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_unstable_by_key(|(_, entry)| entry.learnt);
        entries.into_iter().map(|(sort, entry)| (sort, entry.runs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_two_jobs_of_the_same_size_count_and_then_those_of_any() {
        let mut times = RunTimes::default();
        for (size, secs) in [(1, 1000), (1, 10), (1, 30), (8, 70)] {
            times.learn("ann", size, Duration::from_secs(secs));
        }
        let expected = |user, size| times.expected(user, size).map(|it| it.as_secs());
        assert_eq!(
            [expected("ann", 1), expected("ann", 4), expected("bob", 1)],
            [Some(20), Some(50), None]
        );
    }
}
