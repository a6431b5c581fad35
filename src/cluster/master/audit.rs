//! A recount of the master's books.

use super::JobMaster;
use super::job::Job;
use super::timers::Timer;
use crate::model::{Error, Time};

impl JobMaster {
    /// Recounts everything from the executors. It is meant for tests.
    ///
    /// # Errors
    /// The books disagree, which is a bug in this library.
    pub fn audit(&self) -> Result<(), Error> {
        let inventory = &self.cluster.inventory;
        inventory.audit()?;
        self.jobs.values().try_for_each(|job| self.audit_job(job))?;
        let executors: usize = self.jobs.values().map(|job| job.executors.len()).sum();
        let claims: usize = inventory.nodes().map(|node| node.claims().count()).sum();
        let free: u128 = inventory.nodes().map(|node| u128::from(node.free().millicores())).sum();
        let unconfirmed = self.nodes.values().filter(|node| !node.confirmed).count();
        require(executors == claims, "master", "has claims and executors that differ in number")?;
        require(free == self.cluster.free_millicores, "master", "miscounts the free cores")?;
        require(inventory.nodes().len() == self.nodes.len(), "master", "miscounts its nodes")?;
        require(unconfirmed == self.cluster.unconfirmed, "master", "miscounts silent nodes")
    }

    fn audit_job(&self, job: &Job) -> Result<(), Error> {
        let (mut held, mut millicores) = (vec![0; job.kinds.len()], 0);
        let wake_up = self.cluster.timers.get(&Timer::Job(job.id)).unwrap_or(Time::MAX);
        for (serial, record) in job.executors.iter() {
            let id = job.executor_id(serial);
            let is_its_own = self.cluster.inventory.claimed(record.claim).is_some()
                && self.cluster.owners[record.claim.index as usize] == id;
            require(is_its_own, id, "does not hold its claim")?;
            require(wake_up <= record.deadline, id, "has a deadline that would be missed")?;
            if record.phase.counts() {
                require(job.end.is_none(), id, "outlives its job")?;
                held[usize::from(record.kind)] += 1;
                millicores += self.cluster.millicores(&record);
            }
        }
        let counts_agree = job.kinds.iter().map(|kind| kind.held).eq(held);
        require(counts_agree && millicores == job.millicores, job.id, "miscounts its executors")?;
        require(millicores <= job.spec.max_millicores(), job.id, "is past its core cap")?;
        let (queue, place) = (&self.cluster.queue, job.place());
        let is_queued = queue.waiting.contains(&place) || queue.due.contains(&place);
        require(is_queued || job.demands().next().is_none(), job.id, "is short but not queued")
    }
}

fn require(holds: bool, of: impl std::fmt::Display, otherwise: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::conflict("the record of", of, otherwise)) }
}
