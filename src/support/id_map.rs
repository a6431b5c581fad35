//! A map from numbers that the caller picks.

use super::Map;

/// How many consecutive numbers share an entry.
const BLOCK: u64 = 8;

/// Callers mostly number their things in runs. Those then take a few bytes each, so the map stays
/// in the cache, and adding them in order touches few entries.
#[derive(Debug)]
pub(crate) struct IdMap<V>(Map<u64, [Option<V>; BLOCK as usize]>);

impl<V> Default for IdMap<V> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<V: Copy> IdMap<V> {
    #[inline]
    pub(crate) fn get(&self, id: u64) -> Option<V> {
        self.0.get(&(id / BLOCK))?[(id % BLOCK) as usize]
    }

    #[inline]
    pub(crate) fn insert(&mut self, id: u64, value: V) -> Option<V> {
        self.0.entry(id / BLOCK).or_insert([None; BLOCK as usize])[(id % BLOCK) as usize]
            .replace(value)
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: u64) {
        let Some(block) = self.0.get_mut(&(id / BLOCK)) else { return };
        block[(id % BLOCK) as usize] = None;
        if block.iter().all(Option::is_none) {
            self.0.remove(&(id / BLOCK));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_goes_with_its_last_number() {
        let mut map = IdMap::default();
        [6, 7, 8, u64::MAX].into_iter().for_each(|id| _ = map.insert(id, id));
        [6, 8, 9].into_iter().for_each(|id| map.remove(id));
        assert_eq!(
            [6, 7, 8, u64::MAX].map(|id| map.get(id)),
            [None, Some(7), None, Some(u64::MAX)]
        );
        assert_eq!(map.0.len(), 2);
    }
}
