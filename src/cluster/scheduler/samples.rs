//! The parts of a large cluster on which victims are sought first.
//!
//! Pricing the work on every node for every taker would cost takers times nodes.

use super::ask::Part;
use super::scene::Scene;
use crate::cluster::books::Vacancy;
use crate::model::Set;

/// A cluster of up to so many nodes is always searched whole.
const MOST_UNSAMPLED: usize = 256;
const SMALLEST_SAMPLE: usize = 32;
const GROWTH: usize = 4;

/// Ever larger samples of `slots`, from where the last takers left off.
///
/// Each has every node that has room for one of `parts` or soon will, since to miss that room would
/// be to evict without need.
pub(super) fn samples<'a>(
    scene: Scene<'_>,
    parts: &[Part],
    slots: &'a [u32],
) -> impl Iterator<Item = Vec<u32>> + use<'a> {
    let units = parts.iter().map(|part| part.units as usize).sum::<usize>();
    let first = Some(units.max(SMALLEST_SAMPLE)).filter(|_| slots.len() > MOST_UNSAMPLED);
    let roomy = first.map_or_else(Vec::new, |_| roomy(scene, parts, slots));
    let start = scene.takeovers.ever_warned() as usize % slots.len().max(1);
    let sizes = std::iter::successors(first, |size| size.checked_mul(GROWTH));
    sizes.take_while(|size| 2 * size <= slots.len()).map(move |size| {
        let next = slots[start..].iter().chain(slots).take(size);
        let mut sample = Vec::from_iter(roomy.iter().chain(next).copied());
        sample.sort_unstable();
        sample.dedup();
        sample
    })
}

fn roomy(scene: Scene<'_>, parts: &[Part], slots: &[u32]) -> Vec<u32> {
    let Scene { books, tenants, takeovers, .. } = scene;
    let clearing =
        Set::from_iter(tenants.leaving().filter_map(|claim| Some(books.claim(claim)?.slot)));
    let has_room = |&slot: &u32| {
        let live = books.live(slot);
        let vacancy = if clearing.contains(&slot) {
            takeovers.settled(books, tenants, slot)
        } else {
            Vacancy::of(live)
        };
        parts.iter().any(|part| part.room(live, &vacancy) > 0)
    };
    slots.iter().copied().filter(has_room).collect()
}
