//! Saving a scheduler, and checking what is restored.

use super::attempts::Fate;
use super::{Pending, TaskScheduler, WorkerRef};
use crate::model::{Bytes, Error, ErrorKind, Profile, ProfileId, Time};
use crate::task::fleet::{Duty, WorkerState};
use crate::task::pool::Pool;
use crate::task::shape::Place;
use crate::task::stored::{
    StoredAttempt, StoredFate, StoredNotice, StoredPhase, StoredProfile, StoredScaling, StoredTask,
    StoredWork, StoredWorker,
};
use crate::task::table::{Entry, Phase};
use crate::task::{Task, TaskConfig, TaskNotice, TaskSnapshot, WorkerSpec};

impl TaskScheduler {
    /// Everything but the settings and the clocks: after a restore each wait starts afresh.
    /// Actions that were not polled are kept, as are unread notices of ended tasks and lost holds.
    pub fn save(&self, _now: Time) -> TaskSnapshot {
        let singles = self.table.entries.iter().filter(|(_, entry)| entry.gang.is_none());
        let singles = singles.map(|(index, entry)| {
            (self.table.ticket(index), entry.id, StoredWork::Task(Box::new(self.save_task(entry))))
        });
        let gangs = self.gangs.iter().map(|(_, gang)| {
            let members =
                gang.members.iter().map(|&task| self.save_task(&self.table.entries[task]));
            let fate = gang.fate.clone().map(|fate| match fate {
                Fate::Retry => StoredFate::Retry,
                Fate::End(outcome) => StoredFate::End(outcome),
            });
            let ticket = gang.waiting.map_or(0, |(key, _)| key.ticket);
            let first = self.table.entries[gang.members[0]].id;
            (ticket, first, StoredWork::Gang { members: members.collect(), fate })
        });
        let mut work: Vec<_> = singles.chain(gangs).collect();
        work.sort_unstable_by_key(|&(ticket, id, _)| (ticket, id));

        let racks = self.topology.hosts().filter_map(|(id, name)| {
            Some((name.clone(), self.topology.rack_name(self.topology.rack_of(id)?)?.clone()))
        });
        let workers = self.pools.iter().flat_map(|(_, pool)| {
            pool.fleet.workers.iter().map(|(_, worker)| self.save_worker(pool.profile, worker))
        });
        let unread = self.notices.iter().filter_map(|notice| match notice.clone() {
            TaskNotice::Ended { task, outcome } => Some(StoredNotice::Ended(task, outcome)),
            TaskNotice::HoldsLost { worker, keys } => Some(StoredNotice::HoldsLost(worker, keys)),
            _ => None,
        });
        let mut racks: Vec<_> = racks.collect();
        racks.sort_unstable();
        TaskSnapshot {
            version: TaskSnapshot::VERSION,
            incarnation: self.incarnation,
            succeeded: self.progress.succeeded,
            failed: self.progress.failed,
            cancelled: self.progress.cancelled,
            racks,
            profiles: self.pools.iter().map(|(_, pool)| save_profile(pool)).collect(),
            workers: workers.collect(),
            work: work.into_iter().map(|(.., work)| work).collect(),
            unread: unread.collect(),
        }
    }

    fn save_worker(&self, profile: ProfileId, worker: &WorkerState) -> StoredWorker {
        StoredWorker {
            id: worker.id,
            profile,
            slots: worker.slots,
            millicores: worker.millicores,
            host: self.host_name(worker.host),
            devices: worker.room.devices.devices().to_vec(),
            eager: worker.eager,
            draining: worker.duty != Duty::Usable,
            used: worker.used,
            holds: worker.holds.iter().cloned().collect(),
        }
    }

    fn save_task(&self, entry: &Entry) -> StoredTask {
        let attempt =
            entry.attempt().zip(self.worker_of(entry)).map(|(attempt, worker)| StoredAttempt {
                id: attempt.id,
                worker: worker.id,
                devices: attempt.devices.as_ref().map(|claim| worker.room.devices.addresses(claim)),
                phase: match attempt.phase {
                    Phase::Unannounced => StoredPhase::Unannounced,
                    Phase::Started => StoredPhase::Started,
                    Phase::StoppingUntil(_) => StoredPhase::Stopping,
                },
            });
        let failed_on =
            entry.shape.shunned().iter().map(|place| (place.worker, self.host_name(place.host)));
        StoredTask {
            id: entry.id,
            profile: self.pools[entry.pool].profile,
            priority: entry.priority,
            slots: entry.shape.slots,
            hosts: entry.hosts.iter().map(|&host| self.topology.name(host).clone()).collect(),
            weighted: entry.weighted,
            devices: entry.shape.devices.clone(),
            starts: entry.starts,
            failures: entry.failures,
            losses: entry.losses,
            failed_on: failed_on.collect(),
            attempt,
        }
    }

    /// Carries on from a snapshot. Attempts that ran still do, under the same ids, and unconfirmed
    /// stops are sent again. Then say which workers are left with
    /// [`retain_workers`](Self::retain_workers).
    ///
    /// # Errors
    /// The snapshot is damaged, or `incarnation` is not above the one that saved it.
    pub fn restore(
        snapshot: TaskSnapshot,
        config: TaskConfig,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        if incarnation <= snapshot.incarnation {
            let rule =
                format_args!("must be above {}, which saved the snapshot", snapshot.incarnation);
            return Err(Error::conflict("incarnation", incarnation, rule));
        }
        let mut scheduler = Self::new(config, incarnation);
        scheduler.now.advance(now);
        scheduler.load(snapshot).map_err(Error::damaged)?;
        Ok(scheduler)
    }

    fn load(&mut self, snapshot: TaskSnapshot) -> Result<(), Error> {
        let TaskSnapshot { succeeded, failed, cancelled, .. } = snapshot;
        let most = succeeded.max(failed).max(cancelled);
        if most > 1 << 60 {
            return Err(Error::too_large("the count of ended tasks", most, "60 bits"));
        }
        (self.progress.succeeded, self.progress.failed, self.progress.cancelled) =
            (succeeded, failed, cancelled);
        self.notices.extend(snapshot.unread.into_iter().map(|notice| match notice {
            StoredNotice::Ended(task, outcome) => TaskNotice::Ended { task, outcome },
            StoredNotice::HoldsLost(worker, keys) => TaskNotice::HoldsLost { worker, keys },
        }));
        snapshot
            .racks
            .iter()
            .try_for_each(|(host, rack)| self.set_rack(self.now, host, Some(rack)))?;
        snapshot.profiles.into_iter().try_for_each(|profile| self.load_profile(profile))?;
        let workers: Vec<_> = snapshot
            .workers
            .iter()
            .map(|worker| self.load_worker(worker))
            .collect::<Result<_, _>>()?;
        snapshot.work.into_iter().try_for_each(|work| self.load_work(work))?;
        for (at, stored) in workers.into_iter().zip(&snapshot.workers) {
            if stored.draining || (self.worker(at).used && !self.config.reuse()) {
                self.retire(at);
            }
        }
        Ok(())
    }

    fn load_profile(&mut self, stored: StoredProfile) -> Result<(), Error> {
        self.set_unservable(self.now, stored.id, stored.unservable.as_deref());
        if let Some(StoredScaling { config, slots, resources, target }) = stored.scaling {
            let profile = Profile::new(resources).with_id(stored.id).with_slots(slots);
            self.set_scaling(self.now, &profile.with_overhead(Bytes::ZERO), config)?;
            let pool = self.pool_for(stored.id);
            if let Some((scaling, target)) = self.pools[pool].scaling.as_mut().zip(target) {
                scaling.scaler.resume(target);
            }
        }
        Ok(())
    }

    fn load_worker(&mut self, stored: &StoredWorker) -> Result<WorkerRef, Error> {
        let StoredWorker { id, profile, slots, millicores, host, devices, eager, .. } =
            stored.clone();
        if self.workers.contains_key(&id) {
            return Err(Error::conflict("worker", id, "is listed twice"));
        }
        self.add_worker(
            self.now,
            WorkerSpec { id, profile, slots, millicores: Some(millicores), host, devices, eager },
        )?;
        stored.holds.iter().try_for_each(|key| self.hold(self.now, id, key))?;
        let at = self.workers[&id];
        self.pools[at.pool].fleet.workers[at.index].used = stored.used;
        Ok(at)
    }

    fn load_work(&mut self, work: StoredWork) -> Result<(), Error> {
        let (members, fate) = match work {
            StoredWork::Task(task) => {
                let index = self.load_task(*task)?;
                if self.table.entries[index].attempt().is_none() {
                    self.enqueue(index);
                }
                return Ok(());
            }
            StoredWork::Gang { members, fate } => (members, fate),
        };
        let running = members.iter().filter(|member| member.attempt.is_some()).count() as u32;
        if members.is_empty() || (running == 0 && fate.is_some()) {
            return Err(Error::new(
                ErrorKind::Stored,
                "a gang is empty, or is over and has not ended",
            ));
        }
        let members =
            members.into_iter().map(|member| self.load_task(member)).collect::<Result<_, _>>()?;
        let gang = self.form_gang(members);
        self.gangs[gang].running = running;
        self.gangs[gang].fate = fate.map(|fate| match fate {
            StoredFate::Retry => Fate::Retry,
            StoredFate::End(outcome) => Fate::End(outcome),
        });
        if running == 0 {
            self.enqueue_gang(gang);
        }
        Ok(())
    }

    fn load_task(&mut self, stored: StoredTask) -> Result<u32, Error> {
        let StoredTask { id, profile, priority, slots, weighted, .. } = stored;
        let devices = stored.devices.filter(|request| request.count() > 0);
        let task =
            Task { id, profile, priority, slots, hosts: stored.hosts.into(), weighted, devices };
        self.check_task(&task)?;
        let hosts = self.intern_hosts(&task)?;
        let index = self.admit(task, hosts);
        let entry = &mut self.table.entries[index];
        (entry.starts, entry.failures, entry.losses) =
            (stored.starts, stored.failures, stored.losses);
        for (worker, host) in stored.failed_on {
            let host = host.map(|host| self.topology.add_host(&host)).transpose()?;
            entry.shape.shun(Place { worker, host });
        }
        stored.attempt.map_or(Ok(()), |attempt| self.load_attempt(index, attempt))?;
        Ok(index)
    }

    fn load_attempt(&mut self, task: u32, stored: StoredAttempt) -> Result<(), Error> {
        let (entry, id) = (&self.table.entries[task], stored.id);
        let wrong = |rule| Error::conflict("attempt", id, rule);
        if id.task() != entry.id || id.incarnation >= self.incarnation {
            return Err(wrong("is of another task, or of a later incarnation"));
        }
        let at = self.workers.get(&stored.worker).filter(|at| at.pool == entry.pool);
        let worker = at.ok_or_else(|| wrong("is on no worker of its profile"))?.index;
        let room = &mut self.pools[entry.pool].fleet.workers[worker].room;
        if entry.shape.slots > room.slots {
            return Err(wrong("overcommits its worker"));
        }
        let devices = match (&entry.shape.devices, &stored.devices) {
            (None, None) => None,
            (Some(wanted), Some(held)) if held.addresses().len() == wanted.count() as usize => {
                Some(room.devices.claim_addresses(held, wanted.share())?)
            }
            _ => return Err(wrong("does not hold the devices that its task needs")),
        };
        self.occupy(task, worker, id, devices);
        match (stored.phase, self.table.entries[task].attempt_mut()) {
            (StoredPhase::Unannounced, _) | (_, None) => {
                self.actions.push_back(Pending::Start(task, id))
            }
            (phase, Some(attempt)) => {
                attempt.phase = Phase::Started;
                if phase == StoredPhase::Stopping {
                    self.stop(task);
                }
            }
        }
        Ok(())
    }
}

fn save_profile(pool: &Pool) -> StoredProfile {
    let scaling = pool.scaling.as_ref().map(|scaling| StoredScaling {
        config: scaling.scaler.config().clone(),
        slots: scaling.slots,
        resources: scaling.resources.clone(),
        target: scaling.scaler.settled_target(),
    });
    StoredProfile { id: pool.profile, scaling, unservable: pool.unservable.clone() }
}
