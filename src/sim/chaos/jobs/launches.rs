//! The rules for giving a job room: limits, domains, ranks, and only what is in service.

use super::books::{Books, Held, Phase, Presence};
use super::nodes::{Nodes, Seat};
use super::queues::NAMES;
use crate::cluster::JobId;
use crate::sim::chaos::journal::Journal;

/// Call it before the executor is entered.
pub(super) fn check_launch(books: &Books, journal: &Journal, seat: Seat, nodes: &Nodes) {
    let (id, job) = (seat.id, seat.id.job());
    let Some(account) = books.jobs.get(&job) else {
        return journal.require(false, format_args!("{id} was launched for a job that has ended"));
    };
    let (tree, member) = (&books.settings.tree, &books.nodes[seat.node]);
    for queue in tree.path(account.job.queue) {
        let used = books.used(queue, |it| it.phase == Phase::Live || nodes.runs(&it.seat));
        let holds = tree.0[queue].allows(used, seat.size);
        journal.require(holds, format_args!("{id} takes {} past its limit", NAMES[queue]));
    }
    let is_open = member.presence == Presence::Confirmed && member.deadline(seat.gpus).is_none();
    journal.require(is_open, format_args!("{id} was launched on what is out of service"));
    let has_gpus = seat.gpus.count_ones() == seat.size.gpus().0;
    journal.require(has_gpus, format_args!("{id} has the wrong number of GPUs"));
    let domain = |node: usize| books.nodes[node].machine.domain(node, account.job.required);
    let is_together = books.live(job).all(|it| domain(it.seat.node) == domain(seat.node));
    journal.require(is_together, format_args!("{id} is outside its gang's required domain"));

    let ranks = Vec::from_iter(
        books.live(job).map(|it| it.seat.rank).chain(account.succeeded.iter().map(|it| it.1)),
    );
    let mut running = nodes.hosts.iter().flat_map(|it| it.running.keys());
    let is_twice = (seat.rank.is_some() && ranks.contains(&seat.rank))
        || (account.is_gathering && running.any(|it| it.job() == job));
    journal.require(!is_twice, format_args!("with {id}, a rank is there twice"));
    let is_lacking = books.lacks(job).any(|(size, _)| size == seat.size);
    journal.require(is_lacking, format_args!("{id} is more than its job asked for"));
}

/// Call it before the job's move to another queue is entered.
pub(super) fn check_move(books: &Books, journal: &Journal, id: JobId, to: usize) {
    let (tree, held) = (&books.settings.tree, books.live(id).map(|it| it.seat.size).sum());
    for queue in tree.apart(to, books.queue_of[&id]) {
        let is_live = |it: &Held| {
            it.phase == Phase::Live
                && books.jobs.get(&it.seat.id.job()).is_some_and(|it| !it.is_removed)
        };
        let holds = tree.0[queue].allows(books.used(queue, is_live), held);
        journal.require(holds, format_args!("job {id} takes {} past its limit", NAMES[queue]));
    }
}
