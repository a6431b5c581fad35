//! A recount of the master's books.

use super::cluster::Cluster;
use super::job::Job;
use super::timers::Timer;
use crate::cluster::scheduler::Lane;
use crate::model::{Error, Set, Time};

pub(super) fn audit<'a>(
    cluster: &Cluster,
    jobs: impl Iterator<Item = &'a Job>,
) -> Result<(), Error> {
    cluster.scheduler.audit()?;
    let inventory = cluster.scheduler.inventory();
    let executors = jobs
        .map(|job| audit_job(cluster, job).map(|()| job.executors.len()))
        .sum::<Result<usize, _>>()?;
    let claims: usize = inventory.nodes().map(|node| node.claims().count()).sum();
    require(executors == claims, "master", "has claims and executors that differ in number")?;
    require(inventory.nodes().len() == cluster.nodes.len(), "master", "miscounts its nodes")
}

fn audit_job(cluster: &Cluster, job: &Job) -> Result<(), Error> {
    let (mut held, mut millicores, mut ranks) =
        (vec![0; job.kinds.len().max(1)], 0, Set::default());
    let mut is_new = |rank| rank < job.ranks.issued && ranks.insert(rank);
    let are_sound =
        job.ranks.issued < u32::MAX / 2 && job.ranks.vacant.iter().all(|it| is_new(it.1));
    require(are_sound, job.id, "has ranks that were never issued")?;
    let wake_up = cluster.timers.get(&Timer::Job(job.id)).unwrap_or(Time::MAX);
    for (serial, record) in job.executors.iter() {
        let id = job.executor_id(serial);
        let is_its_own =
            cluster.books().claim(record.claim).is_some() && cluster.owner(record.claim) == id;
        require(is_its_own, id, "does not hold its claim")?;
        require(
            job.has_advanced || wake_up <= record.deadline,
            id,
            "has a deadline that would be missed",
        )?;
        if record.phase.counts() {
            require(job.end.is_none() && !job.gathering, id, "outlives its job or its gang")?;
            require(
                !job.spec.has_ranks() || is_new(record.rank),
                id,
                "has a rank that is not its own",
            )?;
            held[usize::from(record.kind)] += 1;
            millicores += cluster.millicores(&record);
        }
    }
    let counts_agree = job.kinds.iter().zip(&held).all(|(kind, held)| kind.held == *held)
        && job.held == held.iter().sum::<u32>();
    require(counts_agree && millicores == job.millicores, job.id, "miscounts its executors")?;
    require(millicores <= job.spec.max_millicores(), job.id, "is past its core cap")?;
    let is_asked = |lane| cluster.scheduler.waited(job.tenant, lane, cluster.now()).is_some();
    let is_queued = |kind| {
        super::demand::ask(job, kind).is_none()
            || !job.may_ask(kind, cluster.now())
            || is_asked(kind as Lane)
    };
    let is_due = cluster.due.contains(&job.id) || wake_up <= cluster.now();
    require(is_due || (0..job.kinds.len()).all(is_queued), job.id, "is short but not queued")?;
    let are_queued = job.orders.all().all(|it| it.executor.is_some() != is_asked(it.lane));
    require(
        are_queued || job.end.is_some(),
        job.id,
        "has an order that is neither queued nor placed",
    )
}

fn require(holds: bool, of: impl std::fmt::Display, otherwise: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::conflict("the record of", of, otherwise)) }
}
