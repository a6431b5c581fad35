//! The exact search for a way to put tasks of a few sizes on some workers.
//!
//! It goes through the workers once. After each it knows, for every count of what is left of all
//! sizes but the last, the least that can be left of the last one.

use crate::model::OrderedMap;
use crate::task::needs::{Needs, Room};

/// The most combinations that one search tries.
const MOST_WORK: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Packing {
    /// For each of the first workers, the most tasks of each size to put there.
    Found(Vec<Vec<u32>>),
    Impossible,
    /// The search was given up.
    Unknown,
}

/// One way to have filled the workers so far.
#[derive(Clone, Copy)]
struct Step {
    left_of_last: u32,
    /// Its position among the steps before this worker, and among this worker's fillings.
    from: usize,
    filling: usize,
}

/// Packs so many tasks of each of `sizes` into `rooms`. `take` puts one task into what is left of a
/// room, if it fits. It is given that room's position too.
pub(super) fn pack(
    sizes: &[(&Needs, u32)],
    rooms: &[Room],
    take: impl Fn(usize, &mut Room, &Needs) -> bool,
) -> Packing {
    let Some((&(last, all_of_last), others)) = sizes.split_last() else {
        return Packing::Found(Vec::new());
    };
    let start = Step { left_of_last: all_of_last, from: 0, filling: 0 };
    let mut steps =
        OrderedMap::from_iter([(Vec::from_iter(others.iter().map(|&(_, count)| count)), start)]);
    let mut slots_ahead: u64 = rooms.iter().map(|room| u64::from(room.slots)).sum();
    let (mut history, mut budget) = (Vec::new(), MOST_WORK);

    for (worker, room) in rooms.iter().enumerate() {
        let Some(fillings) =
            fillings(sizes, room, |room, needs| take(worker, room, needs), &mut budget)
        else {
            return Packing::Unknown;
        };
        let Some(rest) = budget.checked_sub(steps.len() * fillings.len()) else {
            return Packing::Unknown;
        };
        (budget, slots_ahead) = (rest, slots_ahead - u64::from(room.slots));

        let (mut next, mut left) = (OrderedMap::<Vec<u32>, Step>::default(), Vec::new());
        for (from, (before, step)) in steps.iter().enumerate() {
            for (filling, counts) in fillings.iter().enumerate() {
                left.clear();
                left.extend(before.iter().zip(counts).map(|(left, put)| left.saturating_sub(*put)));
                let left_of_last = step.left_of_last.saturating_sub(counts[others.len()]);
                let slots =
                    |(needs, count): (&Needs, u32)| u64::from(needs.slots()) * u64::from(count);
                let needed = others
                    .iter()
                    .map(|&(needs, _)| needs)
                    .zip(left.iter().copied())
                    .chain([(last, left_of_last)]);
                if needed.map(slots).sum::<u64>() <= slots_ahead
                    && next.get(&left).is_none_or(|known| left_of_last < known.left_of_last)
                {
                    next.insert(left.clone(), Step { left_of_last, from, filling });
                }
            }
        }
        steps = next;
        history.push((Vec::from_iter(steps.values().copied()), fillings));
        match steps.get_full(&vec![0; others.len()]) {
            Some((done, _, step)) if step.left_of_last == 0 => {
                return Packing::Found(retrace(&history, done));
            }
            _ if steps.is_empty() => break,
            _ => {}
        }
    }
    Packing::Impossible
}

/// Every way to fill a room, as a count for each size. The last size takes what the others leave.
fn fillings(
    sizes: &[(&Needs, u32)],
    room: &Room,
    take: impl Fn(&mut Room, &Needs) -> bool,
    budget: &mut usize,
) -> Option<Vec<Vec<u32>>> {
    let mut found = vec![(room.clone(), Vec::new())];
    for (position, &(needs, most)) in sizes.iter().enumerate() {
        for (mut room, mut counts) in std::mem::take(&mut found) {
            counts.push(0);
            while counts[position] < most {
                *budget = budget.checked_sub(sizes.len())?;
                let before = (position + 1 < sizes.len()).then(|| (room.clone(), counts.clone()));
                if !take(&mut room, needs) {
                    break;
                }
                found.extend(before);
                counts[position] += 1;
            }
            found.push((room, counts));
        }
    }
    Some(found.into_iter().map(|(_, counts)| counts).collect())
}

fn retrace(history: &[(Vec<Step>, Vec<Vec<u32>>)], mut at: usize) -> Vec<Vec<u32>> {
    let mut chosen = Vec::new();
    for (steps, fillings) in history.iter().rev() {
        chosen.push(fillings[steps[at].filling].clone());
        at = steps[at].from;
    }
    chosen.reverse();
    chosen
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn search(sizes: &[(u32, u32)], rooms: &[u32]) -> Packing {
        let needs = Vec::from_iter(sizes.iter().map(|&(slots, _)| Needs::new(slots, None)));
        let sizes = Vec::from_iter(needs.iter().zip(sizes.iter().map(|&(_, count)| count)));
        let rooms =
            Vec::from_iter(rooms.iter().map(|&slots| Room { slots, devices: Default::default() }));
        pack(&sizes, &rooms, |_, room, needs| {
            room.slots.checked_sub(needs.slots()).map(|left| room.slots = left).is_some()
        })
    }

    fn fits_somehow(tasks: &[u32], rooms: &mut [u32]) -> bool {
        let Some((&task, rest)) = tasks.split_first() else { return true };
        (0..rooms.len()).any(|at| {
            rooms[at] >= task && {
                rooms[at] -= task;
                let fits = fits_somehow(rest, rooms);
                rooms[at] += task;
                fits
            }
        })
    }

    proptest! {
        #[test]
        fn it_agrees_with_trying_everything(
            sizes in prop::collection::vec((1..6u32, 1..4u32), 1..4),
            mut rooms in prop::collection::vec(1..9u32, 1..5),
        ) {
            let tasks = Vec::from_iter(sizes.iter().flat_map(|&(slots, count)| vec![slots; count as usize]));
            let found = search(&sizes, &rooms);
            prop_assert_eq!(found != Packing::Impossible, fits_somehow(&tasks, &mut rooms));
            if let Packing::Found(fillings) = found {
                for (size, &(_, count)) in sizes.iter().enumerate() {
                    prop_assert!(fillings.iter().map(|counts| counts[size]).sum::<u32>() >= count);
                }
            }
        }
    }

    #[test]
    fn a_search_that_is_too_large_proves_nothing() {
        let sizes = Vec::from_iter((1..=12).map(|slots| (slots, 40)));
        assert_eq!(search(&sizes, &[80; 40]), Packing::Unknown);
    }
}
