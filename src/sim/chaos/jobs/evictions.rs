//! The rules for victims: who may be one, at whose demand, and that each is needed.

use std::collections::BTreeSet;

use super::books::{Books, Held, Phase};
use super::fit::Load;
use super::queues::NAMES;
use crate::cluster::{ExecutorId, JobId};
use crate::model::Time;
use crate::sim::chaos::journal::Journal;

/// A gang, or one executor of another job.
struct Victim {
    executors: Vec<ExecutorId>,
    job: JobId,
    size: Load,
}

impl Victim {
    fn has(&self, held: &Held) -> bool {
        self.executors.contains(&held.seat.id)
    }
}

fn group(books: &Books, warned: &[ExecutorId]) -> Vec<Victim> {
    let mut victims = Vec::<Victim>::new();
    for (&id, held) in books.held.iter().filter(|(id, _)| warned.contains(id)) {
        let Some(account) = books.jobs.get(&id.job()) else { continue };
        match victims.last_mut().filter(|it| it.job == id.job() && account.job.is_gang) {
            Some(gang) => {
                gang.executors.push(id);
                gang.size = gang.size + held.seat.size;
            }
            None => {
                victims.push(Victim { executors: vec![id], job: id.job(), size: held.seat.size })
            }
        }
    }
    victims
}

pub(super) fn check_warning(
    books: &Books,
    journal: &Journal,
    (now, until): (Time, Time),
    id: ExecutorId,
) {
    let (Some(account), Some(held)) = (books.jobs.get(&id.job()), books.held.get(&id)) else {
        return;
    };
    let is_in_time = until == now + books.settings.grace;
    journal.require(is_in_time, format_args!("the warning of {id} does not give it the grace"));
    // A gang goes whole, so it is as old as its oldest member.
    let members = books.live(id.job()).filter(|_| account.job.is_gang).map(|it| it.placed_at);
    let since = members.fold(held.placed_at, Time::min);
    let protection = account.job.protection.unwrap_or(books.settings.min_run_time);
    journal
        .require(since + protection <= now, format_args!("{id} is a victim while it is protected"));
}

/// Checks that some job has a right to each victim of a round. `served` got executors in it.
pub(super) fn check_rights(
    books: &Books,
    journal: &Journal,
    warned: &[ExecutorId],
    served: &BTreeSet<JobId>,
) {
    if warned.is_empty() {
        return;
    }
    let (settings, tree) = (&books.settings, &books.settings.tree);
    let takers = books.waiting().chain(served.iter().copied());
    let takers = Vec::from_iter(takers.filter_map(|id| Some(&books.jobs.get(&id)?.job)));
    let mut reclaimed = group(books, warned);
    for Victim { job, .. } in reclaimed.iter().filter(|it| books.jobs[&it.job].job.is_gang) {
        let is_whole = books.live(*job).all(|it| it.warned.is_some());
        journal.require(is_whole, format_args!("gang {job} was warned in part"));
    }
    reclaimed.retain(|victim| {
        let job = &books.jobs[&victim.job].job;
        let outranks = takers.iter().any(|it| it.queue == job.queue && it.priority > job.priority);
        !(settings.by_priority && outranks)
    });
    let borrows = |victim: &Victim, others: &[&Victim]| {
        let giver = books.queue_of[&victim.job];
        let stays = |it: &Held| {
            let counts = it.phase == Phase::Live || warned.contains(&it.seat.id);
            victim.has(it) || (counts && !others.iter().any(|other| other.has(it)))
        };
        let is_covered = |queue: usize| tree.0[queue].covers(books.used(queue, stays), victim.size);
        takers.iter().any(|it| it.queue != giver && !tree.apart(giver, it.queue).any(is_covered))
    };
    for victim in &reclaimed {
        let (id, queue) = (victim.executors[0], books.queue_of[&victim.job]);
        let is_wanted = settings.reclaim && takers.iter().any(|it| it.queue != queue);
        journal.require(is_wanted, format_args!("no waiting job has a right to evict {id}"));
        // Whichever victim of a queue is taken last, the queue must still have been borrowing.
        let fellows =
            Vec::from_iter(reclaimed.iter().filter(|it| books.queue_of[&it.job] == queue));
        let holds = borrows(victim, &[]) && fellows.iter().any(|last| borrows(last, &fellows));
        let name = NAMES[queue];
        journal.require(holds, format_args!("{id} is reclaimed from {name}, within its guarantee"));
    }
}

/// If a round's victims can only be for one ask, checks that it would get less without any of them.
pub(super) fn check_need(
    books: &Books,
    journal: &Journal,
    warned: &[ExecutorId],
    served: &BTreeSet<JobId>,
) {
    let is_earlier = |it: &Held| {
        (it.phase != Phase::Live || it.warned.is_some()) && !warned.contains(&it.seat.id)
    };
    if warned.is_empty() || !books.is_confirmed() || books.held.values().any(is_earlier) {
        return;
    }
    // A gang that is being stopped asks for nothing until it is gone.
    let is_stopping = |job| books.jobs[&job].is_gathering && books.of(job).next().is_some();
    let mut takers = books.waiting().filter(|&job| !is_stopping(job));
    let (Some(taker), None) = (takers.next(), takers.next()) else { return };
    let asks = books.asks(taker);
    let ([ask], true) = (&asks[..], served.iter().all(|&it| it == taker)) else { return };
    // What it got of another kind after the victims were chosen changes what it has a right to.
    if !served.is_empty() && books.jobs[&taker].job.kinds.len() > 1 {
        return;
    }
    let most = match books.jobs[&taker].is_gathering {
        true => 1,
        false => books.lacks(taker).map(|(_, count)| count as usize).sum(),
    };
    let is_spared = |it: &Held| !warned.contains(&it.seat.id);
    let Some(members) =
        (1..=most).rev().map(|it| ask.repeat(it)).find(|it| books.admits(taker, it, is_spared))
    else {
        return journal
            .require(false, format_args!("job {taker} does not fit without its victims"));
    };
    let (tree, queue) = (&books.settings.tree, books.queue_of[&taker]);
    // A job that is no gang is served in steps if it both reclaims and displaces, and each step is
    // judged alone.
    let is_own = |id: &ExecutorId| books.queue_of[&id.job()] == queue;
    if most > 1 && warned.iter().any(is_own) && !warned.iter().all(is_own) {
        return;
    }
    for victim in group(books, warned) {
        let stays = |it: &Held| is_spared(it) || victim.has(it);
        // A guarantee may allow it fewer executors than there is room for.
        let frees_guarantee = (1..=members.len() / ask.len()).any(|times| {
            let wanted = ask.iter().copied().sum::<Load>().times(times as u32);
            tree.path(queue).any(|it| {
                let covers = |used| tree.0[it].covers(used + wanted, wanted);
                covers(books.used(it, is_spared)) && !covers(books.used(it, stays))
            })
        });
        let is_needed = frees_guarantee || !books.admits(taker, &members, stays);
        let id = victim.executors[0];
        journal.require(is_needed, format_args!("{id} is a needless victim of job {taker}"));
    }
}
