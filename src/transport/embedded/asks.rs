//! The ask view, as YARN has it: rows come in with heartbeats, and grants go back with later ones.

use std::collections::VecDeque;
use std::mem;

use super::ApplicationId;
use super::application::Application;
use super::engine::{Engine, Timer};
use super::nodes::Footprint;
use super::record::ContainerStage as Stage;
use super::table::Table;
use crate::cluster::ClaimId;
use crate::cluster::scheduler::{Ask, Lane, Manner, Part, Waited};
use crate::model::message::{Batch, BatchItem, BatchOutcome, Event, View};
use crate::model::{HostId, Locality, Profile, ProfileId, Resources};

/// The most grants in one reply, so that a huge count of tiny containers is served in steps.
const MAX_GRANTS: usize = 1 << 16;

impl Application {
    pub(super) fn table(&mut self, profile: ProfileId, relax: Locality) -> Option<&mut Table> {
        self.tables.iter_mut().find(|table| (table.profile, table.relax) == (profile, relax))
    }
}

impl Engine {
    /// One bad item rejects the whole batch.
    pub(super) fn check_batch(&self, batch: &Batch) -> Result<(), BatchOutcome> {
        for profile in wanted_profiles(batch) {
            let problems = self.problems(profile);
            if !problems.is_empty() {
                let item = BatchItem::Profile(profile.id());
                return Err(BatchOutcome::Rejected(item, problems.join("; ")));
            }
        }
        batch.blacklist_additions().iter().try_for_each(|host| {
            let item = || BatchItem::Blacklist(host.clone());
            host.check().map_err(|error| BatchOutcome::Rejected(item(), error.to_string()))
        })
    }

    fn problems(&self, profile: &Profile) -> Vec<String> {
        let size = profile.container_size();
        let mut problems = self.limits().map_or(Vec::new(), |limits| limits.problems(&size));
        if self.config.view != View::Ask {
            problems.push(format!("the {:?} view takes no asks", self.config.view));
        }
        if size == Resources::new() {
            problems.push("a container needs some resources".into());
        }
        if let Some(label) = profile.label().filter(|label| !self.nodes.knows_label(label)) {
            problems.push(format!("no node has the label `{label}`"));
        }
        problems
    }

    pub(super) fn footprint(&self, profile: &Profile) -> Footprint {
        // YARN's labels partition the cluster, and the default partition is the unlabelled one.
        let label = profile.label().or((self.config.view == View::Ask).then_some(""));
        Footprint::new(profile.container_size(), label, self.limits())
    }

    pub(super) fn apply_batch(&mut self, id: ApplicationId, batch: &Batch) {
        for profile in wanted_profiles(batch) {
            let (footprint, app) = (self.footprint(profile), self.app(id));
            for relax in Locality::ALL {
                if app.table(profile.id(), relax).is_none() {
                    app.tables.push(Table::new(profile.id(), relax, footprint.clone()));
                }
            }
            for table in app.tables.iter_mut().filter(|table| table.profile == profile.id()) {
                (table.footprint, table.priority) = (footprint.clone(), profile.priority());
            }
            if !app.tables.is_sorted_by_key(Table::rank) {
                app.tables.sort_by_key(Table::rank);
                app.tenant.into_iter().for_each(|tenant| self.scheduler.withdraw_all(tenant));
            }
        }

        let (now, app) = (self.now, self.app(id));
        for ask in batch.asks() {
            if let Some(table) = app.table(ask.profile(), ask.relax()) {
                table.set(now, ask.location(), ask.count());
            }
        }
        app.blacklist.extend(batch.blacklist_additions().iter().cloned());
        for host in batch.blacklist_removals() {
            app.blacklist.swap_remove(host);
            app.tables.iter_mut().for_each(|table| table.to_try = Default::default());
        }
        let changes = [
            batch.asks().len(),
            batch.blacklist_additions().len(),
            batch.blacklist_removals().len(),
        ];
        if changes != [0; 3] {
            self.changed.insert(id);
        }
        batch.releases().iter().for_each(|container| self.release(id, container));
    }

    /// The grants for a reply. Each one's time to lapse starts now.
    pub(super) fn deliver_grants(&mut self, app: ApplicationId) -> Vec<Event> {
        let allocated = mem::take(&mut self.app(app).allocated);
        if allocated.len() >= MAX_GRANTS {
            self.changed.insert(app);
        }
        let lapse = self.now + self.config.grant_expiry;
        let deliver = |serial| {
            let record =
                self.containers.get_mut(&serial).filter(|it| it.stage == Stage::Allocated)?;
            record.stage = Stage::Granted;
            self.timers.set(Timer::Lapse(serial), Some(lapse));
            record.grant().map(Event::Granted)
        };
        allocated.into_iter().filter_map(deliver).collect()
    }

    /// Tells the scheduler how many containers each of an application's tables wants.
    pub(super) fn declare_tables(&mut self, id: ApplicationId) {
        let (now, delay, app) = (self.now, self.config.locality_delay, &self.applications[id.0]);
        let Some(tenant) = app.tenant.filter(|_| !app.tables.is_empty()) else { return };
        for (lane, table) in (0..).zip(&app.tables) {
            if table.total == 0 {
                self.scheduler.withdraw(tenant, lane);
                continue;
            }
            let takes_any_node =
                table.opens(Locality::Anywhere, delay).is_some_and(|opens| opens <= now);
            let part = Part {
                request: table.footprint.avoiding(&app.blacklist).into(),
                units: table.total,
                merge: None,
            };
            let ask = Ask {
                parts: [part].into(),
                manner: Manner::ByOwner { takes_any_node },
                reserves: takes_any_node,
            };
            self.scheduler.ask(tenant, lane, ask, Waited::default());
        }
        self.scheduler.wake();
        self.await_relaxing(id);
    }

    fn await_relaxing(&mut self, id: ApplicationId) {
        let (tables, delay) = (&self.applications[id.0].tables, self.config.locality_delay);
        let opens = tables.iter().flat_map(|table| Locality::ALL.map(|to| table.opens(to, delay)));
        self.timers.set(Timer::Relax(id), opens.flatten().filter(|opens| *opens > self.now).min());
    }

    /// Grants a table up to `units` containers, going only as far from its preferred hosts as the
    /// locality delay allows by now.
    pub(super) fn serve_table(&mut self, app: ApplicationId, lane: Lane, units: u32) {
        let mut left = units.min(MAX_GRANTS.saturating_sub(self.app(app).allocated.len()) as u32);
        let mut tables = mem::take(&mut self.app(app).tables);
        let table = &mut tables[lane as usize];
        let opens = |table: &Table| {
            Locality::ALL.map(|level| table.opens(level, self.config.locality_delay))
        };
        let (before, delay) = (opens(table), self.config.locality_delay);
        for level in Locality::ALL {
            if left == 0 || table.opens(level, delay).is_none_or(|opens| opens > self.now) {
                break;
            } else if level < Locality::Anywhere {
                left -= self.deal(app, table, level, left);
            } else {
                let request = table.footprint.avoiding(&self.app(app).blacklist);
                for claim in self.scheduler.claim(&request, None, left) {
                    self.allocate(app, table, level, claim);
                }
            }
        }
        if table.total > 0 && before != Locality::ALL.map(|level| table.opens(level, delay)) {
            self.changed.insert(app);
        }
        self.app(app).tables = tables;
    }

    /// Gives one container in turn to each host that the rows of `level` cover, up to `most` in
    /// all, and returns how many it gave.
    fn deal(&mut self, app: ApplicationId, table: &mut Table, level: Locality, most: u32) -> u32 {
        let mut hosts =
            table.to_try[level as usize].take().unwrap_or_else(|| self.named_hosts(table, level));
        let (mut dealt, mut kept_for_others) = (0, Vec::new());
        while dealt < most
            && let Some(host) = hosts.pop_front()
        {
            let name = self.nodes.name(host);
            if !table.wants(level, name, self.nodes.rack(host))
                || self.applications[app.0].blacklist.contains(name)
            {
                continue;
            }
            if let Some(claim) =
                self.scheduler.claim(&table.footprint.request, Some(self.nodes.id(host)), 1).pop()
            {
                self.allocate(app, table, level, claim);
                hosts.push_back(host);
                dealt += 1;
            } else if self.nodes.room(self.scheduler.inventory(), host, &table.footprint) > 0 {
                kept_for_others.push(host);
            }
        }
        hosts.extend(kept_for_others);
        table.to_try[level as usize] = Some(hosts);
        dealt
    }

    /// The hosts that the rows of `level` cover.
    fn named_hosts(&self, table: &Table, level: Locality) -> VecDeque<HostId> {
        if level == Locality::Host {
            return table.hosts.keys().filter_map(|host| self.nodes.find(host)).collect();
        }
        self.nodes.roomy_in(self.scheduler.inventory(), table.racks.keys(), &table.footprint).into()
    }

    /// Hands a table the room that it won by preemption.
    pub(super) fn allocate_won(&mut self, app: ApplicationId, lane: Lane, claim: ClaimId) {
        let mut tables = mem::take(&mut self.app(app).tables);
        self.allocate(app, &mut tables[lane as usize], Locality::Anywhere, claim);
        self.app(app).tables = tables;
    }

    fn allocate(&mut self, app: ApplicationId, table: &mut Table, level: Locality, claim: ClaimId) {
        let (serial, _) =
            self.open_record(app, None, table.profile, table.footprint.reported.clone());
        let Some((record, host)) = self.lease(serial, claim) else { return };
        (record.stage, record.served) = (Stage::Allocated, Some((table.relax, level)));
        table.take(self.now, level, self.nodes.name(host), self.nodes.rack(host));
        self.app(app).allocated.push(serial);
    }
}

/// The profiles of which `batch` wants something. Zeros are never checked.
fn wanted_profiles(batch: &Batch) -> impl Iterator<Item = &Profile> {
    let mut ids: Vec<_> =
        batch.asks().iter().filter(|ask| ask.count() > 0).map(|ask| ask.profile()).collect();
    ids.sort_unstable();
    ids.dedup();
    ids.into_iter().filter_map(|id| batch.profile(id))
}
