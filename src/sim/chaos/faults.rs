//! The faults of the cluster and of the application.

use super::plan::Plan;
use super::run::{Item, Run};
use crate::model::message::View;
use crate::model::{Error, Exit, HostName};
use crate::sim::{Fault, LaunchFate};
use crate::transport::lock;

/// Each kind as often as it should be drawn.
const KINDS: [Fault; 20] = {
    use Fault::*;
    [
        NodeKilled,
        NodeKilled,
        NodeDrained,
        NodeDrained,
        NodeFlapped,
        RackLost,
        ManagerRestarted,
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
        TargetChanged,
        PreferencesChanged,
        TaskCancelled,
    ]
};

impl Run<'_> {
    /// Injects one fault, and counts it unless there was nothing for it to hit.
    pub(super) fn inject_fault(&mut self) -> Result<(), Error> {
        let Some(&(mut fault)) = self.rng.pick(&KINDS).filter(|_| !self.backlog.finishing) else {
            return Ok(());
        };
        let containers = self.cluster.containers(self.id);
        let victim = self.rng.pick(&containers);
        // Half of the faults of nodes aim where the application is.
        let occupied = victim.and_then(|victim| victim.host()).filter(|_| self.rng.chance(50));
        let Some(host) = occupied.or_else(|| self.rng.pick(&self.hosts)).cloned() else {
            return Ok(());
        };
        let (now, grace, outage) = (self.now, self.rng.delay(10), self.rng.delay(40));
        self.note(format_args!("fault: {fault} ({host}, {:?})", victim.map(|victim| victim.id())));

        let mut hit = true;
        match fault {
            Fault::NodeKilled => self.lose(&host, outage)?,
            Fault::NodeDrained => {
                self.cluster.drain_node(now, &host, self.rng.chance(70).then_some(grace))?;
                self.arrange(outage, Item::Restore(host));
            }
            Fault::NodeFlapped => {
                self.lose(&host, grace / 5)?;
                for turn in 1..3 {
                    self.arrange(grace / 5 * (2 * turn), Item::Kill(host.clone()));
                    self.arrange(grace / 5 * (2 * turn + 1), Item::Restore(host.clone()));
                }
            }
            Fault::RackLost => {
                let racks: Vec<_> = self.hosts.chunks(self.plan.hosts_per_rack as usize).collect();
                let rack = self.rng.pick(&racks).map(|rack| rack.to_vec()).unwrap_or_default();
                rack.iter().try_for_each(|host| self.lose(host, outage))?;
            }
            Fault::ManagerRestarted => self.cluster.restart_manager(now),
            Fault::MasterRestored | Fault::MasterRestarted => {
                let restored = self.restart_master(fault == Fault::MasterRestored)?;
                fault = if restored { Fault::MasterRestored } else { Fault::MasterRestarted };
            }
            Fault::Preempted => {
                hit = victim
                    .is_some_and(|victim| self.cluster.preempt(now, self.id, victim.id(), grace))
            }
            Fault::ContainerCrashed => {
                hit = victim.is_some_and(|victim| {
                    self.cluster.end_container(now, self.id, victim.id(), Exit::from_code(137))
                });
            }
            Fault::LaunchesFail | Fault::LaunchesStall => {
                let refusal = LaunchFate::Refused(Exit::new(crate::ExitCause::LaunchFailed));
                self.cluster.break_node(
                    &host,
                    if fault == Fault::LaunchesFail { refusal } else { LaunchFate::Stalls },
                );
                self.arrange(outage, Item::Mend(host));
            }
            Fault::OfferRescinded => {
                hit = self.plan.view == View::Offer;
                self.hosts.iter().try_for_each(|host| self.cluster.rescind(now, host))?;
            }
            Fault::TargetChanged => {
                if let Some(profile) = self.rng.pick(&self.plan.profiles).cloned() {
                    self.app.define(now, profile, Plan::scaling(&mut self.rng, 0))?;
                }
            }
            Fault::PreferencesChanged => {
                self.app.set_rack(now, host.clone(), Some("rack1".into()))?;
                self.app.set_excluded(now, vec![host])?;
            }
            _ => hit = self.cancel_a_task(),
        }
        if hit {
            self.faults.count(fault);
        }
        Ok(())
    }

    fn lose(&mut self, host: &HostName, outage: std::time::Duration) -> Result<(), Error> {
        self.arrange(outage, Item::Restore(host.clone()));
        self.cluster.kill_node(self.now, host)
    }

    pub(super) fn end_the_faults(&mut self) -> Result<(), Error> {
        self.link.set_fault_percent(0);
        lock(&self.commands).calm = true;
        for host in &self.hosts {
            self.cluster.mend_node(host);
            self.cluster.resume_node(self.now, host)?;
        }
        self.app.set_excluded(self.now, Vec::new())
    }
}
