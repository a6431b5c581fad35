//! Checks each input, and passes it to the part that it concerns.

use super::DefaultAllocator;
use crate::allocator::Input;
use crate::failure::TaskContext;
use crate::model::message::{Event, Session, StopReason};
use crate::model::{Error, Exit, ExitCause};

impl DefaultAllocator {
    /// The inputs that come by the thousand are taken here, and the rest out of line.
    #[inline]
    pub(super) fn take_input(&mut self, input: Input) -> Result<(), Error> {
        match input {
            Input::Heartbeat(progress) => self.batches.request_heartbeat(progress),
            Input::Event(Event::Answered(id, outcome)) => self.answered(id, outcome),
            Input::Event(Event::Launched(container, result)) => self.launched(&container, result),
            Input::Event(Event::Granted(grant)) => self.granted(grant)?,
            Input::Event(Event::Exited(container, exit)) => self.exited(container, exit)?,
            Input::Event(event) => self.take_event(event)?,
            wish => self.take_wish(wish)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn take_wish(&mut self, input: Input) -> Result<(), Error> {
        self.undecided = true;
        let released = Exit::new(ExitCause::Released);
        match input {
            Input::Define(profile) => self.define_class(*profile)?,
            Input::SetTarget(profile, target) => self.set_class_target(profile, target)?,
            Input::SetPreferences(profile, preferences) => {
                self.demand.set_preferences(profile, &preferences)?
            }
            Input::SetRack(host, rack) => {
                rack.iter().try_for_each(|rack| rack.check())?;
                let host = self.demand.add_host(&host)?;
                self.demand.set_rack(host, rack.as_ref())?;
            }
            Input::SetExcluded(hosts) => self.policies.tracker.set_excluded(self.now, &hosts)?,
            Input::StopWorker(worker) => {
                if let Some(slot) = self.ledger.find_worker(worker) {
                    self.give_up(slot, released, StopReason::Requested);
                }
            }
            Input::StopContainer(container) => {
                if let Some(slot) = self.ledger.find(&container) {
                    self.give_up(slot, released, StopReason::Requested);
                }
            }
            Input::WorkerAlive(worker) => self.worker_is_alive(worker),
            Input::WorkerLost(worker, exit) => {
                if let Some(slot) = self.ledger.find_worker(worker) {
                    self.give_up(slot, exit, StopReason::Failed);
                }
            }
            Input::TaskExited(container, exit) => self.task_exited(container, exit)?,
            Input::TaskSucceeded(host) => self.record_task(&TaskContext::success(&host))?,
            Input::TaskFailed(host) => self.record_task(&TaskContext::failure(&host))?,
            Input::Reconcile => self.next_list = Some(self.now),
            Input::Pause => self.paused = true,
            Input::ShutDown => self.shut_down(),
            Input::Heartbeat(_) | Input::Event(_) => return self.take_input(input),
        }
        Ok(())
    }

    #[inline(never)]
    fn take_event(&mut self, event: Event) -> Result<(), Error> {
        self.undecided = true;
        match event {
            Event::Adopted(grant) => self.adopt(grant)?,
            Event::AdoptedPending(container, profile) => self.adopt_pending(container, profile)?,
            Event::Waiting(container, why) => self.waiting(&container, &why),
            Event::Node(update) => self.update_node(&update)?,
            Event::Preemption(warning) => self.warn_of_preemption(warning),
            Event::Offered(offer) => self.offered(offer)?,
            Event::Rescinded(offer) => self.offers.rescind(offer)?,
            Event::Listed(id, containers) => self.listed(id, &containers)?,
            Event::Limits(limits) => self.set_limits(limits),
            Event::ClusterSize(size) => {
                self.scale_changed |= std::mem::replace(&mut self.hosts.cluster_size, size) != size;
            }
            Event::Registered(session) => self.registered(&session)?,
            Event::Finished => self.finished(),
            Event::ShutDown(_) => self.shut_down(),
            Event::Answered(..) | Event::Launched(..) | Event::Granted(_) | Event::Exited(..) => {
                return self.take_input(Input::Event(event));
            }
            // Registering and finishing are the application master's to retry.
            Event::Failed(_) => {}
        }
        Ok(())
    }

    fn record_task(&mut self, task: &TaskContext<'_>) -> Result<(), Error> {
        task.host().check()?;
        self.update_scale();
        self.policies.tracker.record_task(self.now, task);
        Ok(())
    }

    fn registered(&mut self, session: &Session) -> Result<(), Error> {
        if session.view() != self.view && self.batches.has_begun() && self.ledger.live() > 0 {
            let view = format!("{:?}", session.view());
            return Err(Error::conflict(
                "view",
                view,
                "is not the one under which containers are held",
            ));
        }
        self.view = session.view();
        self.incarnation = self.incarnation.max(session.attempt());
        self.paused = false;
        self.start_afresh();
        Ok(())
    }
}
