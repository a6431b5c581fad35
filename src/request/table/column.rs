//! The host rows or the rack rows of one set of asks.

use super::mark;
use crate::request::paged::Paged;

/// Rows by host or rack number. A row's count is its wish, capped at the total.
#[derive(Clone, Debug, Default)]
pub(super) struct Column {
    index: Paged<Option<u32>>,
    pub(super) rows: Vec<Row>,
    unsent: Vec<u32>,
    /// Every row with a wish, and some that no longer have one.
    wishing: Vec<u32>,
    /// At least the largest wish.
    peak: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Row {
    pub(super) key: u32,
    pub(super) wish: u64,
    sent: u32,
    sent_in_round: u32,
    /// Whether to send it even if the count is the one last sent.
    stale: bool,
    unsent: bool,
    wishing: bool,
}

impl Row {
    /// Whether the manager may have a count for it. The zeros of `last_round` may never have arrived.
    fn may_be_known(&self, last_round: u32) -> bool {
        self.sent > 0 || (last_round > 0 && self.sent_in_round == last_round)
    }
}

impl Column {
    #[inline]
    pub(super) fn find(&self, key: u32) -> Option<u32> {
        self.index.get(key)
    }

    #[inline]
    pub(super) fn find_or_add(&mut self, key: u32) -> u32 {
        *self.index.get_mut(key).get_or_insert_with(|| {
            self.rows.push(Row { key, ..Row::default() });
            self.rows.len() as u32 - 1
        })
    }

    #[inline]
    pub(super) fn count(&self, key: u32, total: u32) -> u32 {
        self.find(key).map_or(0, |row| self.rows[row as usize].wish.min(total.into()) as u32)
    }

    #[inline]
    pub(super) fn set(&mut self, index: u32, wish: u64) {
        let row = &mut self.rows[index as usize];
        row.wish = wish;
        mark(&mut row.unsent, &mut self.unsent, index);
        if wish > 0 {
            mark(&mut row.wishing, &mut self.wishing, index);
            self.peak = self.peak.max(wish);
        }
    }

    /// The rows that have a wish.
    pub(super) fn wishing(&self) -> impl Iterator<Item = (u32, &Row)> {
        self.wishing
            .iter()
            .map(|&index| (index, &self.rows[index as usize]))
            .filter(|(_, row)| row.wish > 0)
    }

    /// The keys of the rows that have a wish, or that may still have to be sent.
    pub(super) fn in_use(&self, last_round: u32) -> impl Iterator<Item = u32> {
        let is_in_use = move |row: &&Row| row.wish > 0 || row.stale || row.may_be_known(last_round);
        self.rows.iter().filter(is_in_use).map(|row| row.key)
    }

    /// Marks the rows whose capped counts change with the total. `lower` is the lesser of the old
    /// total and the new.
    pub(super) fn total_changed(&mut self, lower: u32) {
        if self.peak <= lower.into() {
            return;
        }
        self.peak = 0;
        self.wishing.retain(|&index| {
            let row = &mut self.rows[index as usize];
            if row.wish > lower.into() {
                mark(&mut row.unsent, &mut self.unsent, index);
            }
            self.peak = self.peak.max(row.wish);
            row.wishing = row.wish > 0;
            row.wishing
        });
    }

    /// Makes the row go out again if the manager has it, and says whether it does.
    #[inline]
    pub(super) fn resend(&mut self, key: u32) -> bool {
        let sent = self.find(key).filter(|&index| self.rows[index as usize].sent > 0);
        sent.inspect(|&index| self.force(index)).is_some()
    }

    pub(super) fn resend_all(&mut self, last_round: u32) {
        for index in 0..self.rows.len() {
            if self.rows[index].may_be_known(last_round) {
                self.force(index as u32);
            }
        }
    }

    pub(super) fn unsent(&self) -> usize {
        self.unsent.len()
    }

    pub(super) fn take_unsent(&mut self, round: u32, total: u32, mut send: impl FnMut(u32, u32)) {
        for index in self.unsent.drain(..) {
            let row = &mut self.rows[index as usize];
            let count = row.wish.min(total.into()) as u32;
            if row.stale || count != row.sent {
                (row.sent, row.sent_in_round) = (count, round);
                send(row.key, count);
            }
            (row.stale, row.unsent) = (false, false);
        }
    }

    #[inline]
    fn force(&mut self, index: u32) {
        let row = &mut self.rows[index as usize];
        row.stale = true;
        mark(&mut row.unsent, &mut self.unsent, index);
    }
}
