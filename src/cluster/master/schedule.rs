//! Gives waiting jobs executors, and says why they get none.

use super::cluster::Cluster;
use super::job::{Job, Shortfall};
use super::queue::Position;
use super::{JobMaster, JobStatus, JobUpdate};
use crate::cluster::placing::{Reservation, Terms};
use crate::cluster::{ClaimId, ClaimRequest, Refusal};

impl JobMaster {
    /// Serves, in queue order, the jobs for which something has changed.
    pub(super) fn schedule(&mut self) {
        let Self { cluster, jobs, .. } = self;
        let mut last = None;
        let rescan = cluster.queue.begin_rescan();
        loop {
            let has_room = |&place: &_| cluster.has_room_for(place);
            let waiting = rescan.then(|| cluster.queue.waiting_after(last)).flatten();
            let next =
                waiting.filter(has_room).into_iter().chain(cluster.queue.due.first().copied());
            let Some(place) = next.min() else { return };
            cluster.queue.due.remove(&place);
            last = Some(place);
            if let Some(job) = jobs.get_mut(&place.1) {
                cluster.serve(job);
            }
        }
    }
}

impl Cluster {
    fn has_room_for(&self, place: Position) -> bool {
        self.free_millicores > 0 && !self.queue.is_shut_out(place)
    }

    fn serve(&mut self, job: &mut Job) {
        if job.has_blacklist() {
            job.rescale(self.now, &self.inventory.books);
        }
        job.follow_blacklist(self.now);
        match job.gathering {
            true => self.gather(job),
            false => self.top_up(job),
        }
        if job.demands().next().is_some() {
            self.queue.waiting.insert(job.place());
            self.judge_fit(job);
            if *job.reserve_at.get_or_insert(self.now + self.config.reserve_after) <= self.now {
                self.reserve(job);
            }
        } else {
            self.queue.waiting.remove(&job.place());
            job.reserve_at = None;
            job.kinds.iter_mut().for_each(|kind| (kind.judged, kind.misfit) = (false, None));
        }
        self.rearm(job);
    }

    /// Claims what there is room for of `demand`, and says how many units that was.
    fn place(&mut self, job: &Job, demand: Shortfall) -> (u32, Vec<ClaimId>) {
        let terms =
            Terms { merge: demand.merge, reserved: self.queue.reserved_before(job.place()) };
        let mut claims = Vec::new();
        let request = &job.kinds[demand.kind].request;
        (self.inventory.place(request, demand.units, terms, &mut claims), claims)
    }

    fn top_up(&mut self, job: &mut Job) {
        for kind in 0..job.kinds.len() {
            if let Some(demand) = job.demand(kind, 0)
                && self.has_room_for(job.place())
                && job.backoff(kind, self.now).is_none()
            {
                let (_, claims) = self.place(job, demand);
                self.open(job, kind, &claims);
            }
        }
    }

    fn open(&mut self, job: &mut Job, kind: usize, claims: &[ClaimId]) {
        if !claims.is_empty() {
            self.launch(job, kind, claims);
            job.kinds[kind].misfit = None;
            job.gathering = false;
            job.rescale(self.now, &self.inventory.books);
        }
    }

    /// Starts all of a job's executors, or none.
    fn gather(&mut self, job: &mut Job) {
        self.judge_fit(job);
        let demands: Vec<_> = job.demands().collect();
        if !self.has_room_for(job.place()) || has_misfit(job) {
            return;
        }
        let mut placed = Vec::new();
        let mut short = None;
        for &demand in &demands {
            let (units, claims) = self.place(job, demand);
            placed.push((demand.kind, claims));
            if units < demand.units {
                short = Some((demand, units));
                break;
            }
        }
        let Some((demand, units)) = short else {
            return placed.iter().for_each(|(kind, claims)| self.open(job, *kind, claims));
        };
        self.inventory.release_all(placed.into_iter().flat_map(|(_, claims)| claims));
        // Kinds that fit one by one may not fit together. That shows when nothing else is in the way.
        let unhindered = !job.has_blacklist()
            && self.can_judge()
            && self.queue.reserved_before(job.place()).is_empty()
            && demands.iter().all(|&demand| {
                let census = self.census(job, &job.kinds[demand.kind].request, demand);
                census.busy == 0
            });
        if unhindered {
            let census = self.census(job, &job.kinds[demand.kind].request, demand);
            let refusal = Refusal { room: units.into(), idle_room: units.into(), ..census };
            self.set_misfit(job, demand.kind, Some(refusal));
        }
    }

    fn census(&mut self, job: &Job, request: &ClaimRequest, demand: Shortfall) -> Refusal {
        self.inventory.books.census(request, job.least(demand), demand.merge)
    }

    /// An empty cluster, or one that is still reporting in, says nothing about what will fit.
    fn can_judge(&self) -> bool {
        self.inventory.books.usable() > 0 && self.unconfirmed == 0
    }

    /// Tells a job of any kind of executor that would not fit on idle nodes.
    fn judge_fit(&mut self, job: &mut Job) {
        if !self.can_judge() {
            return;
        }
        let unjudged: Vec<_> = job.demands().filter(|it| !job.kinds[it.kind].judged).collect();
        for demand in unjudged {
            let census = self.census(job, &job.spec.executors[demand.kind].request, demand);
            self.set_misfit(job, demand.kind, Some(census).filter(|it| !it.can_ever_fit()));
        }
    }

    fn set_misfit(&mut self, job: &mut Job, kind: usize, misfit: Option<Refusal>) {
        if let (None, Some(refusal)) = (&job.kinds[kind].misfit, &misfit) {
            self.tell(
                job,
                JobUpdate::CannotFit {
                    profile: job.profile(kind),
                    refusal: Box::new(refusal.clone()),
                },
            );
        }
        (job.kinds[kind].judged, job.kinds[kind].misfit) = (true, misfit);
    }

    /// Keeps later jobs off the nodes that an overdue job could use, where waiting can help it.
    fn reserve(&mut self, job: &Job) {
        if !self.has_room_for(job.place()) || (job.gathering && has_misfit(job)) {
            return;
        }
        let mut wishes = Vec::new();
        for demand in job.demands() {
            let kind = &job.kinds[demand.kind];
            // A job that takes whatever there is would otherwise keep the others back for ever.
            let endless =
                job.spec.max_cores.is_none() && job.spec.executors[demand.kind].limit.is_none();
            if (endless && kind.held > 0) || job.backoff(demand.kind, self.now).is_some() {
                continue;
            }
            let census = self.census(job, &kind.request, demand);
            let most =
                if demand.merge.is_some() { census.suitable.into() } else { census.idle_room };
            if census.can_ever_fit() && most > kind.held.into() {
                wishes.push((&kind.request, census.suitable));
            } else if job.gathering {
                return;
            }
        }
        let books = &self.inventory.books;
        for (request, nodes) in wishes {
            let reservation = Reservation {
                request: request.clone(),
                scope: books.scope(request, request.relax),
            };
            self.queue.reserve(job.place(), reservation, nodes == books.usable());
        }
    }

    /// Why the first kind of executor that a job is short of does not come.
    pub(super) fn explain(&mut self, job: &Job) -> JobStatus {
        if let Some(end) = job.end {
            return JobStatus::Ended(end);
        }
        let demands: Vec<_> = job.demands().collect();
        if !demands.is_empty() && self.inventory.books.usable() == 0 {
            return JobStatus::NoNodes;
        }
        let statuses = demands.into_iter().map(|demand| self.explain_demand(job, demand));
        // Of a job that gathers, the kinds that have room are not the reason.
        let has_room =
            |status: &_| matches!(status, JobStatus::Busy(it) if it.room >= it.wanted.into());
        statuses.min_by_key(has_room).unwrap_or(JobStatus::Satisfied)
    }

    fn explain_demand(&mut self, job: &Job, demand: Shortfall) -> JobStatus {
        let kind = &job.kinds[demand.kind];
        if let Some(refusal) = &kind.misfit {
            return JobStatus::CannotFit(refusal.clone());
        }
        if let Some(until) = job.backoff(demand.kind, self.now) {
            return JobStatus::BackingOff(until);
        }
        let census = self.census(job, &kind.request, demand);
        match self.queue.holder_before(job.place()) {
            _ if !census.can_ever_fit() && self.unconfirmed > 0 => JobStatus::NoNodes,
            _ if !census.can_ever_fit() && job.has_blacklist() => JobStatus::Blacklisted,
            _ if !census.can_ever_fit() => JobStatus::CannotFit(census),
            Some(ahead) if census.room >= census.wanted.into() => JobStatus::Yielding(ahead),
            _ => JobStatus::Busy(census),
        }
    }
}

fn has_misfit(job: &Job) -> bool {
    job.demands().any(|demand| job.kinds[demand.kind].misfit.is_some())
}
