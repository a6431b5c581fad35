//! The faults of the cluster and of the caller.

use std::time::Duration;

use super::account::Account;
use super::agenda::{Agenda, Item};
use super::crew::Crew;
use super::plan::Plan;
use super::world::World;
use crate::model::message::View;
use crate::model::{Error, Exit, ExitCause, HostName, Time};
use crate::sim::rng::Rng;
use crate::sim::{Fault, LaunchFate};

/// Each kind as often as it should be drawn.
pub(super) const KINDS: [Fault; 24] = {
    use Fault::*;
    [
        NodeKilled,
        NodeKilled,
        NodeDrained,
        NodeDrained,
        DrainCalledOff,
        NodeFlapped,
        RackLost,
        ManagerRestarted,
        MasterRestored,
        MasterRestored,
        MasterRestored,
        MasterRestarted,
        Preempted,
        Preempted,
        ContainerCrashed,
        ContainerCrashed,
        LaunchesFail,
        LaunchesStall,
        OfferRescinded,
        TargetChanged,
        PreferencesChanged,
        TaskCancelled,
        WorkerDrained,
        WorkerDrained,
    ]
};

/// What a fault can reach.
pub(super) struct Storm<'a, 'b> {
    pub(super) now: Time,
    pub(super) plan: &'a Plan,
    pub(super) rng: &'a mut Rng,
    pub(super) world: &'a mut World<'b>,
    pub(super) agenda: &'a mut Agenda,
    pub(super) account: &'a mut Account,
    pub(super) crew: &'a mut Crew,
}

impl Storm<'_, '_> {
    /// Injects any fault but a restart, and returns whether there was anything for it to hit.
    pub(super) fn inject(&mut self, fault: Fault) -> Result<bool, Error> {
        let (now, id, cluster) = (self.now, self.world.id(), self.world.cluster.clone());
        let containers = cluster.containers(id);
        let victim = self.rng.pick(&containers);
        // Half of the faults of nodes aim where the application is.
        let occupied = victim.and_then(|victim| victim.host()).filter(|_| self.rng.chance(50));
        let Some(host) = occupied.or_else(|| self.rng.pick(self.world.hosts())).cloned() else {
            return Ok(false);
        };
        let (grace, outage) = (
            self.rng.delay(10) * self.plan.pace.min(20),
            self.rng.delay(40) * self.plan.pace.min(50),
        );
        match fault {
            Fault::NodeKilled => self.lose(&host, outage)?,
            Fault::NodeDrained => {
                cluster.drain_node(now, &host, self.rng.chance(70).then_some(grace * 2))?;
                // A spot node is switched off before its time is quite up.
                self.agenda.arrange(now + grace, Item::Kill(host.clone()));
                self.agenda.arrange(now + grace + outage, Item::Restore(host));
            }
            Fault::DrainCalledOff => {
                cluster.drain_node(now, &host, None)?;
                self.agenda.arrange(now + grace, Item::Restore(host));
            }
            Fault::NodeFlapped => {
                self.lose(&host, grace / 5)?;
                for turn in 1..3 {
                    self.agenda.arrange(now + grace / 5 * (2 * turn), Item::Kill(host.clone()));
                    self.agenda
                        .arrange(now + grace / 5 * (2 * turn + 1), Item::Restore(host.clone()));
                }
            }
            Fault::RackLost => {
                let racks =
                    Vec::from_iter(self.world.hosts().chunks(self.plan.hosts_per_rack as usize));
                let rack = self.rng.pick(&racks).map(|rack| rack.to_vec()).unwrap_or_default();
                rack.iter().try_for_each(|host| self.lose(host, outage))?;
            }
            Fault::ManagerRestarted => cluster.restart_manager(now),
            Fault::Preempted => {
                let Some(victim) =
                    victim.filter(|victim| cluster.preempt(now, id, victim.id(), grace))
                else {
                    return Ok(false);
                };
                // A process that is told to go may exit with any code.
                if self.rng.chance(30) {
                    cluster.end_container(now, id, victim.id(), Exit::from_code(143));
                }
            }
            Fault::ContainerCrashed => {
                return Ok(victim.is_some_and(|victim| {
                    cluster.end_container(now, id, victim.id(), Exit::from_code(137))
                }));
            }
            Fault::LaunchesFail | Fault::LaunchesStall => {
                let refusal = LaunchFate::Refused(Exit::new(ExitCause::LaunchFailed));
                cluster.break_node(
                    &host,
                    if fault == Fault::LaunchesFail { refusal } else { LaunchFate::Stalls },
                );
                // A tracker that never backs off would launch there without pause.
                self.agenda.arrange(
                    now + if self.plan.bare_tracker { Duration::ZERO } else { outage },
                    Item::Mend(host),
                );
            }
            Fault::OfferRescinded => {
                self.world.hosts().iter().try_for_each(|host| cluster.rescind(now, host))?;
                return Ok(self.plan.view == View::Offer);
            }
            _ => return self.change_the_application(fault, host),
        }
        Ok(true)
    }

    fn change_the_application(&mut self, fault: Fault, host: HostName) -> Result<bool, Error> {
        let (now, app) = (self.now, &mut self.world.app);
        let workers = Vec::from_iter(app.tasks().workers());
        match fault {
            Fault::TargetChanged => {
                let Some(profile) = self.rng.pick(&self.plan.profiles) else { return Ok(false) };
                app.define(now, profile.clone(), self.plan.scaling(self.rng, profile))?;
            }
            Fault::PreferencesChanged if !self.plan.bare_tracker => {
                app.set_rack(now, host.clone(), Some("rack1".into()))?;
                app.set_excluded(now, vec![host])?;
            }
            Fault::WorkerDrained => {
                let Some(&worker) = self.rng.pick(&workers) else { return Ok(false) };
                app.drain_worker(now, worker);
                self.crew.drain(worker);
            }
            Fault::TaskCancelled => {
                let open =
                    Vec::from_iter(self.account.open_gangs().flatten().map(|job| job.task.id()));
                let Some(&task) = self.rng.pick(&open) else { return Ok(false) };
                self.account.cancel(task);
                app.cancel(now, task);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn lose(&mut self, host: &HostName, outage: Duration) -> Result<(), Error> {
        self.agenda.arrange(self.now + outage, Item::Restore(host.clone()));
        self.world.cluster.kill_node(self.now, host)
    }

    pub(super) fn end(&mut self) -> Result<(), Error> {
        self.world.calm_down();
        for host in self.world.hosts().iter().filter(|_| self.plan.has_faults) {
            self.world.cluster.mend_node(host);
            self.world.cluster.resume_node(self.now, host)?;
        }
        if self.plan.bare_tracker {
            Ok(())
        } else {
            self.world.app.set_excluded(self.now, Vec::new())
        }
    }
}
