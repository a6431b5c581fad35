//! Tells the scheduler what a job wants, and the job why it gets none.

use super::cluster::Cluster;
use super::job::{Job, Shortfall};
use super::orders::Ordered;
use super::wire::Reply;
use super::{JobStatus, JobUpdate};
use crate::cluster::scheduler::{Ask, Lane, Manner, Part, Wait, Waited};
use crate::cluster::{ClaimRequest, Refusal};
use crate::share::QueueSpec;

/// A gang is one ask, in the lane of its first kind.
const GANG: Lane = 0;

/// Updates a job's asks to match what it lacks. `waited` gives the time that a new ask counts as
/// having waited already.
pub(super) fn update(
    cluster: &mut Cluster,
    job: &mut Job,
    waited: impl Fn(Lane) -> Option<Waited>,
) {
    let now = cluster.now();
    if job.has_blacklist() {
        job.rescale(now, cluster.books());
    }
    job.follow_blacklist(now);
    if job.demands().next().is_some() {
        cluster.waiting.insert(job.id);
        judge_fit(cluster, job);
    } else {
        cluster.waiting.remove(&job.id);
        job.kinds.iter_mut().for_each(|kind| (kind.judged, kind.misfit) = (false, None));
    }
    for kind in 0..job.kinds.len() {
        let lane = kind as Lane;
        match ask(job, kind).filter(|_| job.may_ask(kind, now)) {
            Some(ask) => {
                // A gang that starts again goes back to the place that its waiting had earned it.
                let before = if job.gathering { job.times.waited(now) } else { Default::default() };
                let waited = waited(lane).unwrap_or(Waited { in_all: before, unserved: before });
                cluster.scheduler.ask(job.tenant, lane, ask, waited);
            }
            None => cluster.scheduler.withdraw(job.tenant, lane),
        }
    }
}

/// What a job wants in the lane of `kind`.
pub(super) fn ask(job: &Job, kind: usize) -> Option<Ask> {
    let part = |it: Shortfall| Part {
        request: job.kinds[it.kind].request.clone(),
        units: it.units,
        merge: it.merge,
    };
    if job.gathering {
        let parts: smallvec::SmallVec<_> =
            job.demands().filter(|_| kind as Lane == GANG).map(part).collect();
        let reserves = job.kinds.iter().all(|kind| kind.misfit.is_none());
        return (!parts.is_empty()).then_some(Ask {
            parts,
            manner: Manner::Gang(job.span),
            reserves,
        });
    }
    // A job that takes whatever there is would otherwise keep the others back for ever.
    let is_endless = job.spec.max_cores.is_none() && job.spec.executors[kind].limit.is_none();
    Some(Ask {
        parts: [part(job.demand(kind, 0)?)].into(),
        manner: job.span.required.map_or(Manner::Singly, Manner::Beside),
        reserves: job.kinds[kind].misfit.is_none() && !(is_endless && job.kinds[kind].held > 0),
    })
}

fn census(cluster: &mut Cluster, job: &Job, request: &ClaimRequest, demand: Shortfall) -> Refusal {
    cluster.scheduler.inventory_mut().books.census(request, job.least(demand), demand.merge)
}

/// Tells a job of any kind of executor that would not fit on idle nodes.
fn judge_fit(cluster: &mut Cluster, job: &mut Job) {
    // An empty cluster, or one that is still reporting in, says nothing about what will fit.
    if cluster.books().usable() == 0 || !cluster.nodes.are_all_confirmed() {
        return;
    }
    if job.demands().all(|demand| job.kinds[demand.kind].judged) {
        return;
    }
    let demands: Vec<_> = job.demands().collect();
    let mut misfits = Vec::from_iter(demands.iter().map(|&demand| {
        let request = &job.spec.executors[demand.kind].request;
        let is_in_doubt = !cluster.books().first_could_hold(request, job.least(demand));
        is_in_doubt.then(|| census(cluster, job, request, demand)).filter(|it| !it.can_ever_fit())
    }));
    // Kinds that fit one by one may not fit together, or not in one domain.
    if job.gathering
        && misfits.iter().all(Option::is_none)
        && (demands.len() > 1 || job.span.required.is_some())
    {
        let is_seated = ask(job, 0).is_none_or(|mut ask| {
            let unavoided =
                demands.iter().map(|demand| job.spec.executors[demand.kind].request.clone());
            ask.parts
                .iter_mut()
                .zip(unavoided)
                .for_each(|(part, request)| part.request = request.into());
            cluster.scheduler.could_seat(&ask)
        });
        misfits[demands.len() - 1] =
            (!is_seated).then(|| gang_refusal(cluster, job, false)).flatten();
    }
    for (demand, misfit) in demands.into_iter().zip(misfits) {
        if let (None, Some(refusal)) = (&job.kinds[demand.kind].misfit, &misfit) {
            let (profile, refusal) = (job.profile(demand.kind), Box::new(refusal.clone()));
            cluster.tell(job, JobUpdate::CannotFit { profile, refusal });
        }
        (job.kinds[demand.kind].judged, job.kinds[demand.kind].misfit) = (true, misfit);
    }
}

/// How a gang that has no seats stands as a whole.
fn gang_refusal(cluster: &mut Cluster, job: &Job, could_fit: bool) -> Option<Refusal> {
    let (ask, last) = (ask(job, 0)?, job.demands().last()?);
    let wanted = ask.parts.iter().fold(0u32, |sum, part| sum.saturating_add(part.units));
    let [room, idle_room] =
        cluster.scheduler.most_members(&ask).map(|room| room.min(u64::from(wanted) - 1));
    let idle_room = if could_fit { wanted.into() } else { idle_room };
    let census = census(cluster, job, &job.kinds[last.kind].request, last);
    Some(Refusal { wanted, room, idle_room, level: job.spec.required_domain.clone(), ..census })
}

/// Why the first thing that a job is short of does not come.
pub(super) fn explain(cluster: &mut Cluster, job: &Job) -> JobStatus {
    if let Some(end) = job.end {
        return JobStatus::Ended(end);
    }
    if let Some(queued) = job.orders.all().find(|it| it.executor.is_none()) {
        return explain_order(cluster, job, queued);
    }
    let demands: Vec<_> = job.demands().collect();
    if demands.is_empty() {
        return JobStatus::Satisfied;
    } else if job.gathering && !job.executors.is_empty() {
        return JobStatus::Restarting;
    } else if cluster.books().usable() == 0 {
        return JobStatus::NoNodes;
    }
    let mut refusals = Vec::new();
    for &demand in demands.iter().take(if job.gathering { usize::MAX } else { 1 }) {
        let kind = &job.kinds[demand.kind];
        let census = census(cluster, job, &kind.request, demand);
        match (&kind.misfit, job.backoff(demand.kind, cluster.now())) {
            (Some(refusal), _) => return JobStatus::CannotFit(refusal.clone()),
            (_, Some(until)) => return JobStatus::BackingOff(until),
            _ if census.can_ever_fit() => refusals.push(census),
            _ if !cluster.nodes.are_all_confirmed() => return JobStatus::NoNodes,
            _ if job.has_blacklist() => return JobStatus::Blacklisted,
            _ => return JobStatus::CannotFit(census),
        }
    }
    // Of a gang, the kinds that have room are not the reason.
    let short = refusals.iter().position(|it| it.room < it.wanted.into());
    let is_joint =
        job.gathering && (job.span.required.is_some() || (short.is_none() && demands.len() > 1));
    let joint = is_joint.then(|| gang_refusal(cluster, job, true)).flatten();
    let mut refusal = joint.unwrap_or_else(|| refusals.swap_remove(short.unwrap_or(0)));
    if !job.gathering && job.span.required.is_some() {
        refusal = Refusal { room: 0, level: job.spec.required_domain.clone(), ..refusal };
    }
    explain_lane(cluster, job, if job.gathering { GANG } else { demands[0].kind as Lane }, refusal)
}

fn explain_order(cluster: &mut Cluster, job: &Job, queued: &Ordered) -> JobStatus {
    match cluster.scheduler.inventory_mut().explain(&queued.request, 1) {
        refusal if refusal.can_ever_fit() => explain_lane(cluster, job, queued.lane, refusal),
        _ if cluster.books().usable() == 0 || !cluster.nodes.are_all_confirmed() => {
            JobStatus::NoNodes
        }
        refusal => JobStatus::CannotFit(refusal),
    }
}

fn explain_lane(cluster: &mut Cluster, job: &Job, lane: Lane, refusal: Refusal) -> JobStatus {
    match cluster.scheduler.explain(job.tenant, lane) {
        Some(Wait::Preempting(until)) => JobStatus::Preempting(until),
        Some(Wait::AtLimit { queue, resource, too_large }) => {
            JobStatus::AtLimit { queue, resource, too_large }
        }
        Some(Wait::Yielding(tenant)) => JobStatus::Yielding(cluster.job_of(tenant)),
        Some(Wait::NoRoom(outlook))
            if outlook.is_some() || job.spec.queue() != QueueSpec::DEFAULT =>
        {
            JobStatus::Queued {
                queue: job.spec.queue().into(),
                borrows: cluster.scheduler.would_borrow(job.tenant, lane),
                refusal,
                start: outlook.as_ref().map(|it| it.start),
                reserved: outlook.as_ref().is_some_and(|it| it.is_reserved),
                nodes: outlook.map(|it| it.nodes).unwrap_or_default(),
            }
        }
        _ => JobStatus::Busy(refusal),
    }
}

/// Tells a driver why those of its new orders that got no executor are queued.
pub(super) fn explain_orders(cluster: &mut Cluster, job: &mut Job) {
    let mut last: Option<(&ClaimRequest, String)> = None;
    for worker in job.orders.take_unexplained() {
        let Some(queued) = job.orders.get(worker).filter(|it| it.executor.is_none()) else {
            continue;
        };
        // A reason costs a look at the whole cluster, and like orders come in runs.
        last.take_if(|(request, _)| !request.fits_like(&queued.request));
        let (_, reason) = last.get_or_insert_with(|| {
            (&queued.request, explain_order(cluster, job, queued).to_string())
        });
        cluster.reply(job, Reply::Queued(worker, reason.clone()));
    }
}
